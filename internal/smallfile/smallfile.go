// Package smallfile reads a settings file whole, within a bound.
package smallfile

import (
	"fmt"
	"io"
	"os"

	"stompgate/internal/bom"
)

// Read refuses a file of more than maxMiB.
func Read(path string, maxMiB int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(maxMiB)<<20+1))
	if err == nil && len(content) > maxMiB<<20 {
		err = fmt.Errorf("%s is larger than %d MiB", path, maxMiB)
	}
	return content, err
}

// ReadText is Read for text. It returns UTF-8 with no byte order mark, also from a file that was saved as UTF-16.
func ReadText(path string, maxMiB int) ([]byte, error) {
	content, err := Read(path, maxMiB)
	if err != nil {
		return nil, err
	}
	return bom.Decode(content)
}
