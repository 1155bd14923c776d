package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Verify reads the whole backup in dir, and returns nil only if it is complete
// and unchanged. It needs no cluster, and writes nothing.
func Verify(ctx context.Context, dir string) (Info, error) {
	m, err := open(ctx, dir)
	if err != nil {
		return Info{}, err
	}
	return m.info(), nil
}

func open(ctx context.Context, dir string) (m *manifest, err error) {
	switch info, statErr := os.Stat(dir); {
	case statErr != nil:
		err = errors.Unwrap(statErr) // without the path, which is given below
	case !info.IsDir():
		err = errors.New("it is a file; name the backup's folder")
	default:
		m, err = verify(ctx, os.DirFS(dir))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use backup %q: %w", dir, err)
	}
	return m, nil
}

func verify(ctx context.Context, folder fs.FS) (*manifest, error) {
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	for i, t := range m.Tables {
		for b, err := range blocks(folder, rowsName(i), t.File) {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return nil, err
			}
			for _, r := range b.rows {
				if err := r.check(); err != nil {
					return nil, damaged("row %.80q of table %q: %v", r.key, t.Name, err)
				}
			}
			b.release()
		}
	}
	return m, nil
}
