package gateway

import (
	"fmt"
	"io"

	"stompgate/internal/auth"
)

// makeKey prints the key alone on stdout, so that a script can capture it.
func makeKey(f *flags, stdout, stderr io.Writer) error {
	key, line, err := auth.NewKey(f.Key.Caller)
	if err != nil {
		return err
	}
	advice := "Add this line to the keys file, or give --keys-file to have that done:\n" + line
	if f.KeysFile != "" {
		if err := auth.AppendKey(f.KeysFile, line); err != nil {
			return err
		}
		advice = fmt.Sprintf("Its hash is now in %s. Give %s its rules, and send SIGHUP to a running gateway.", f.KeysFile, f.Key.Caller)
	}
	if _, err := fmt.Fprintln(stdout, key); err != nil {
		return err
	}
	fmt.Fprintln(stderr, "The key is shown only this once.", advice)
	return nil
}
