package modal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	sdk "github.com/modal-labs/modal-client/go"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/backend"
)

const (
	snapshotTimeout = 5 * time.Minute
	historyFormat   = 1
)

// A history is what is kept of a persistent sandbox. It is a file in the sandbox's
// directory, because Cleanup adds to it and cannot return a state.
type history struct {
	// Image is the setting that the first sandbox started from.
	Image string `json:"image"`
	// Snapshots are oldest first. All are kept, since each is built on the one before.
	Snapshots []string `json:"snapshots"`
	// Last is the sandbox that was dealt with last, and Lost says that it left no snapshot.
	Last string `json:"last"`
	Lost bool   `json:"lost"`
}

func historyPath(sandbox backend.Sandbox) string { return filepath.Join(sandbox.Dir, "modal.json") }

func loadHistory(sandbox backend.Sandbox) (history, error) {
	h, err := statefile.Load[history](historyPath(sandbox), historyFormat)
	if errors.Is(err, fs.ErrNotExist) {
		return history{}, nil
	}
	return h, err
}

func (h history) save(sandbox backend.Sandbox) error {
	return statefile.Save(historyPath(sandbox), historyFormat, h)
}

// saveFiles records a snapshot of the sandbox, once. Modal takes one itself of a sandbox that
// ends while hermbox is away.
func saveFiles(ctx context.Context, client *sdk.Client, sandbox backend.Sandbox) error {
	h, err := loadHistory(sandbox)
	if err != nil || sandbox.State == "" || sandbox.State == h.Last {
		return err
	}
	box, err := client.Sandboxes.FromID(ctx, sandbox.State, nil)
	if err != nil {
		return explain("finding the sandbox", err)
	}
	defer detach(box)
	var image *sdk.Image
	ended := hasEnded(ctx, box)
	if ended {
		image, err = box.ExperimentalGetExitSnapshot(ctx,
			&sdk.SandboxExperimentalGetExitSnapshotParams{Timeout: new(snapshotTimeout)})
	} else {
		image, err = box.SnapshotFilesystem(ctx, &sdk.SandboxSnapshotFilesystemParams{
			Timeout: snapshotTimeout, TTL: sdk.NoExpiryTTL,
		})
	}
	h.Last = sandbox.State
	h.Lost = ended && (isNotFound(err) || is[sdk.SnapshotCreationError](err) || is[sdk.InvalidError](err))
	if err == nil {
		h.Snapshots = append(h.Snapshots, image.ImageID)
	} else if !h.Lost {
		return explain("saving the sandbox's files", err)
	}
	return h.save(sandbox)
}

// saveUnrecorded saves the files of a running sandbox whose history has been lost. With a
// history, one that is not recorded is left from a Create that was cut short, and holds none.
func saveUnrecorded(ctx context.Context, client *sdk.Client, sandbox backend.Sandbox, id string) error {
	h, err := loadHistory(sandbox)
	if err != nil || h.Image != "" {
		return err
	}
	sandbox.State = id
	return saveFiles(ctx, client, sandbox)
}

// startingImage returns the newest snapshot that Modal still has, or else the configured image.
func startingImage(
	ctx context.Context, client *sdk.Client, sandbox backend.Sandbox, name string,
) (_ *sdk.Image, notices []string, _ error) {
	h, err := loadHistory(sandbox)
	if err != nil {
		return nil, nil, err
	}
	// One that is not found stays in the history: it may be another account's, and come back with its token.
	var image *sdk.Image
	lost := h.Lost
	for _, id := range slices.Backward(h.Snapshots) {
		if image, err = client.Images.FromID(ctx, id, nil); err == nil {
			break
		}
		if !isNotFound(err) {
			return nil, nil, explain("finding the sandbox's snapshot", err)
		}
		lost = true
	}
	if lost {
		notices = append(notices,
			"modal: there is no snapshot of the sandbox as it was last used, so its latest changes are lost")
	}
	if image == nil {
		h.Image = name
		if image, err = configuredImage(ctx, client, sandbox.Host, name); err != nil {
			return nil, nil, err
		}
		// Modal would give the sandbox's command to the image's entry point, as arguments.
		image = image.DockerfileCommands([]string{"ENTRYPOINT []"}, nil)
	} else if h.Image != name {
		notices = append(notices,
			fmt.Sprintf("modal: terminal.modal_image is not applied: the sandbox is a snapshot of %s "+
				"until `hermbox sessions purge` removes it with its files; first save them with `hermbox files get`",
				cmp.Or(h.Image, "an image that is not on record")))
	}
	if !sandbox.Persistent {
		return image, notices, nil
	}
	return image, notices, h.save(sandbox)
}

func configuredImage(ctx context.Context, client *sdk.Client, host backend.Host, name string) (*sdk.Image, error) {
	if !strings.HasPrefix(name, "im-") || strings.ContainsAny(name, "/:") {
		host.Progress("preparing " + name + " at Modal, which can take minutes the first time")
		return client.Images.FromRegistry(name, nil), nil
	}
	image, err := client.Images.FromID(ctx, name, nil)
	if err != nil {
		return nil, explain("finding the image", err)
	}
	return image, nil
}

func deleteSnapshots(ctx context.Context, client *sdk.Client, sandbox backend.Sandbox) error {
	h, err := loadHistory(sandbox)
	for _, id := range h.Snapshots {
		if err := client.Images.Delete(ctx, id, nil); err != nil && !isNotFound(err) {
			return explain("deleting a snapshot", err)
		}
	}
	return err
}
