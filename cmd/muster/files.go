package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// maxSmallFile bounds a configuration, a key, a token and a certificate.
const maxSmallFile = 64 << 10

func readSmallFile(path string) (string, error) { return readFile(path, maxSmallFile) }

func readFile(path string, limit int) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return readAtMost(f, limit)
}

func readAtMost(r io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return "", fmt.Errorf("it is larger than %d bytes", limit)
	}
	return string(data), err
}

// withoutPath drops the file's name from an error. A secret that was given in
// place of its file must not be repeated in a log.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// adviceOnSecret says what to do about a secret's file that cannot be used. A file that
// is only out of this user's reach must not be replaced, so that case has other advice.
func adviceOnSecret(err error, replace string) string {
	if errors.Is(err, os.ErrPermission) {
		return "use sudo, or let this user read it"
	}
	return replace
}

func readToken(path string) (string, error) {
	text, err := readSmallFile(path)
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if err == nil && token == "" {
		err = errors.New("it is empty")
	}
	return token, err
}

// tidyPEM drops a byte order mark and indentation, either of which hides a block from the parser.
func tidyPEM(text string) (tidy []byte) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\ufeff", "")) {
		tidy = append(tidy, strings.TrimSpace(line)+"\n"...)
	}
	return tidy
}
