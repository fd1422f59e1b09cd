// Package draft does the first step of replacing a file. The caller then renames the draft
// over the file, so that a reader or a power cut finds the old contents or the new ones.
package draft

import (
	"errors"
	"io/fs"
	"os"
)

// Write makes a new file at path and syncs it. It never opens one that is there already,
// which could be a link, or a draft to which an earlier agent's slow write has yet to come.
func Write(path string, data []byte, perm fs.FileMode) error {
	_ = os.Remove(path) // If it stays, O_EXCL reports that.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}
