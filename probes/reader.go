package probes

import (
	"context"
	"fmt"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/access"
	"readygate/probes/internal/account"
)

// checkReadable is the option readable_by, which may be unset, of a kind that reads several files.
func checkReadable(ctx context.Context, files []string, readableBy string) error {
	if readableBy == "" {
		return nil
	}
	reader, err := account.Credentials(ctx, readableBy)
	if err != nil {
		return fmt.Errorf("%s is not readable by %s: %w", files[0], readableBy, err)
	}
	for _, path := range files {
		if err := access.Readable(ctx, path, reader); err != nil {
			return err
		}
	}
	return nil
}

// readerHints wakes a check when its files change or, if it names a user, the accounts.
func readerHints(files []string, user string) gate.Hints {
	if user != "" {
		files = append(files, account.Files()...)
	}
	return gate.Hints{Paths: files}
}

// validateUser is Validate for an option that names a user, or user:group, and may be unset.
func validateUser(key, user string) error {
	if err := unlessEmpty(user, account.Validate); err != nil {
		return option.Errorf(key, "%w", err)
	}
	return nil
}
