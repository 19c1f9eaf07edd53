package files

import (
	"context"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// This is the half of a [cacheSync] that looks at the sandbox, and changes it.

func (s *cacheSync) survey(ctx context.Context, dest transfer.Entry, names []string) (transfer.Survey, error) {
	return s.op.sandboxFiles.Survey(ctx, dest, slices.Concat(transfer.Parents(names), names))
}

// identify asks for the digests of files in the sandbox, and for their times if any will be needed.
func (s *cacheSync) identify(
	ctx context.Context, dest transfer.Entry, files transfer.Tree,
) (map[string]transfer.Identity, error) {
	timed := slices.ContainsFunc(files, func(e transfer.Entry) bool {
		return slices.ContainsFunc(s.now.Wrote[strconv.Quote(e.Path)], func(sent sentFile) bool {
			return sent.Digest == ""
		})
	})
	return s.op.sandboxFiles.Identify(ctx, dest.Path, files, timed)
}

// mayHaveWritten reports whether a file in the sandbox has the size of one that sync put there.
func (s *cacheSync) mayHaveWritten(there transfer.Entry) bool {
	return slices.ContainsFunc(s.now.Wrote[strconv.Quote(there.Path)], func(sent sentFile) bool {
		return sent.Size == there.Size
	})
}

func (s *cacheSync) remove(ctx context.Context, dest transfer.Entry, gone []string) error {
	survey, err := s.survey(ctx, dest, gone)
	if err != nil {
		return err
	}
	var candidates transfer.Tree
	for _, name := range gone {
		if there, ok := survey.Found[name]; ok && there.Mode.IsRegular() && s.mayHaveWritten(there) &&
			survey.CanWrite(name) {
			candidates = append(candidates, there)
		}
	}
	ids, err := s.identify(ctx, dest, candidates)
	if err != nil {
		return err
	}
	digests := map[string]string{}
	var kept []string
	for _, name := range gone {
		if there, ok := survey.Found[name]; s.now.wrote(strconv.Quote(name), there, ids[name]) {
			digests[name] = ids[name].Digest
		} else if ok {
			kept = append(kept, name)
		}
	}
	if err := s.op.sandboxFiles.Remove(ctx, dest.Path, digests); err != nil {
		return err
	}
	s.kept = kept
	for _, name := range gone {
		delete(s.now.Wrote, strconv.Quote(name))
	}
	return nil
}

// choose returns those of the changed files that may be written, and the digest of what
// each would replace.
func (s *cacheSync) choose(ctx context.Context, dest transfer.Entry, changed transfer.Tree) (map[string]string, error) {
	survey, err := s.survey(ctx, dest, changed.Paths())
	if err != nil {
		return nil, err
	}
	replaces := map[string]string{}
	var doubtful, theirs transfer.Tree
	for _, e := range changed {
		there, exists := survey.Found[e.Path]
		switch {
		case !exists && survey.CanWrite(e.Path):
			replaces[e.Path] = ""
		case !exists || !there.Mode.IsRegular() || s.wasBlocked(e):
			s.leaveBlocked(e)
		case there.Size == e.Size && s.before.Files[strconv.Quote(e.Path)] == versionOf(e):
			s.mark(e.Path, versionOf(e)) // it has outlived a restart
		case there.Size == e.Size || s.mayHaveWritten(there):
			doubtful, theirs = append(doubtful, e), append(theirs, there)
		default:
			s.leaveBlocked(e)
		}
	}
	ids, err := s.identify(ctx, dest, theirs)
	if err != nil {
		return nil, err
	}
	for i, e := range doubtful {
		id, key := ids[e.Path], strconv.Quote(e.Path)
		ours, same := s.now.wrote(key, theirs[i], id), id.Digest == s.copies[e.Path].digest
		if ours {
			s.now.Wrote[key] = []sentFile{{Size: theirs[i].Size, Digest: id.Digest}}
		}
		switch {
		case same && (!ours || theirs[i].Mode == e.Mode):
			s.mark(e.Path, versionOf(e))
		case ours && survey.CanWrite(e.Path):
			replaces[e.Path] = id.Digest
		default:
			s.leaveBlocked(e)
		}
	}
	return replaces, nil
}

func (s *cacheSync) send(ctx context.Context, dest transfer.Entry, tree, changed transfer.Tree) error {
	replaces, err := s.choose(ctx, dest, changed)
	if err != nil {
		return err
	}
	sending := map[string]sentFile{}
	for _, e := range changed {
		_, chosen := replaces[e.Path]
		if chosen && s.wasBlocked(e) {
			if chosen, err = s.copy(e); err != nil {
				return err
			}
		}
		if chosen {
			sending[e.Path] = sentFile{Size: e.Size, Digest: s.copies[e.Path].digest}
		}
	}
	if len(sending) == 0 {
		return nil
	}
	// The record comes first, or a file whose arrival went unseen would pass for the sandbox's own.
	for name, sent := range sending {
		key := strconv.Quote(name)
		if replaces[name] == "" {
			delete(s.now.Wrote, key)
		}
		s.now.Wrote[key] = slices.Concat(s.now.Wrote[key], []sentFile{sent})
	}
	if err := saveSentCache(s.op.target(), s.now); err != nil {
		return err
	}
	folders := transfer.Parents(slices.Collect(maps.Keys(sending)))
	tree = slices.DeleteFunc(slices.Clone(tree), func(e transfer.Entry) bool {
		_, isFolder := slices.BinarySearch(folders, e.Path)
		return !isFolder && sending[e.Path].Digest == ""
	})
	if err := s.op.sandboxFiles.Update(ctx, dest, tree, replaces, func(e transfer.Entry, w io.Writer) error {
		return transfer.Copy(w, io.NewSectionReader(s.spool, s.copies[e.Path].offset, e.Size), e)
	}); err != nil {
		return err
	}
	files, _ := tree.Files()
	for _, e := range files {
		s.mark(e.Path, versionOf(e))
		s.now.Wrote[strconv.Quote(e.Path)] = []sentFile{sending[e.Path]}
	}
	return nil
}
