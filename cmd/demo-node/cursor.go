package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/onehop-go/onehop/client"
)

func loadCursor(name string, cursor *client.Cursor) error {
	const maxCursorFile = 64 << 10
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Size() > maxCursorFile:
		return fmt.Errorf("%s holds no cursor; give --cursor the name of a new file", name)
	}
	text, err := os.ReadFile(name)
	if err == nil {
		*cursor, err = client.ParseCursor(strings.TrimPrefix(string(text), "\ufeff"))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// saveCursor replaces the file at once, so that it always holds some place.
func saveCursor(name string, cursor client.Cursor) error {
	file, err := os.CreateTemp(filepath.Dir(name), ".cursor-*")
	if err == nil {
		defer os.Remove(file.Name())
		_, err = fmt.Fprintln(file, cursor)
		if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
			err = os.Rename(file.Name(), name)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot keep the cursor in %s: %w", name, err)
	}
	return nil
}
