package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAKeyWithAFileOfItsOwnStaysOutOfTheStateFile(t *testing.T) {
	dir := t.TempDir()
	open := func() Beside {
		s, err := Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		return Beside{Store: s, Files: map[string]string{"apart": "apart.json"}}
	}
	b := open()
	for _, key := range []string{"within", "apart"} {
		if err := b.Save(map[string][]byte{key: []byte(key)}); err != nil {
			t.Fatal(err)
		}
	}
	b.Close()

	b = open()
	if all, err := b.Load(); err != nil || string(all["apart"]) != "apart" || string(all["within"]) != "within" {
		t.Errorf("loaded %q, %v", all, err)
	}
	if own, err := b.Store.Load(); err != nil || len(own) != 1 {
		t.Errorf("the state file holds %q, %v", own, err)
	}
	b.Close()

	if err := os.Remove(filepath.Join(dir, FileName)); err != nil {
		t.Fatal(err)
	}
	b = open()
	defer b.Close()
	if all, err := b.Load(); err != nil || len(all) != 0 {
		t.Errorf("a new member loaded %q, %v", all, err)
	}
}

func TestAnExpendableFileThatCannotBeReadStopsNothing(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	b := Beside{Store: s, Files: map[string]string{}, Expendable: map[string]int64{}}
	for _, key := range []string{"folder", "large", "absent", "good"} {
		b.Files[key], b.Expendable[key] = key, 4
	}
	for key, value := range map[string]string{"within": "1", "large": "12345", "good": "1234"} {
		if err := b.Save(map[string][]byte{key: []byte(value)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Mkdir(filepath.Join(dir, "folder"), 0o700); err != nil {
		t.Fatal(err)
	}
	if all, err := b.Load(); err != nil || fmt.Sprintf("%s", all) != "map[folder: good:1234 large: within:1]" {
		t.Errorf("loaded %q, %v", all, err)
	}
}

// An agent stops without waiting for a slow write of its history. By the time
// that the next write begins, the directory may be another agent's.
func TestAClosedStoreWritesNoFile(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	b := Beside{Store: s, Files: map[string]string{"apart": "apart.json"}}
	b.Close()
	err = b.Save(map[string][]byte{"apart": []byte("late")})
	if files, _ := os.ReadDir(dir); err == nil || len(files) > 0 {
		t.Errorf("it wrote %v, with %v", files, err)
	}
}

func TestTheLateWriteOfAnEarlierAgentTearsNoFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "apart.json")
	earlier, err := os.Create(path + ".new")
	if err != nil {
		t.Fatal(err)
	}
	defer earlier.Close()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	b := Beside{Store: s, Files: map[string]string{"apart": "apart.json"}}
	if err := b.Save(map[string][]byte{"apart": []byte("the new one")}); err != nil {
		t.Fatal(err)
	}
	if _, err := earlier.WriteString("old"); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); string(got) != "the new one" {
		t.Errorf("the file holds %q, %v", got, err)
	}
}
