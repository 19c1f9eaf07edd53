package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	registry "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/dockerconfig"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A plugin in a registry is an artifact with one layer, or two if it is signed.
const (
	artifactType  = "application/vnd.hermbox.plugin.v1+json"
	moduleType    = "application/wasm"
	signatureType = "application/vnd.hermbox.plugin.signature.v1+minisign"
)

// open signs in with the credentials of `docker login`, or of its credential helpers.
func open(host backend.Host, source string) (*registry.Repository, error) {
	scheme, reference, _ := strings.Cut(source, "://")
	repository, err := registry.NewRepository(reference)
	if err != nil || !strings.EqualFold(scheme, "oci") {
		return nil, abi.Errorf(abi.Invalid, "the address is not of the form oci://REGISTRY/REPOSITORY[:TAG|@DIGEST]").
			WithHint("write the repository in lower case, and sign in with `docker login`")
	}
	name := (&url.URL{Host: repository.Reference.Registry}).Hostname()
	repository.PlainHTTP = isLoopback(name)
	repository.Client = &auth.Client{
		Client: newClient(host, name), Cache: auth.NewCache(),
		Credential: func(ctx context.Context, server string) (auth.Credential, error) {
			// A public plugin needs no credentials, so a failure to get them is only reported.
			stored, err := dockerconfig.Credentials(ctx, host, server, nil)
			if err != nil {
				host.Progress("going on without signing in: " + err.Error())
			}
			return auth.Credential{
				Username: stored.Username, Password: stored.Password, RefreshToken: stored.IdentityToken,
			}, nil
		},
	}
	return repository, nil
}

func pull(ctx context.Context, host backend.Host, source string, progress Progress) (*plugins.File, error) {
	repository, err := open(host, source)
	if err != nil {
		return nil, err
	}
	_, text, err := oras.FetchBytes(ctx, repository, repository.Reference.ReferenceOrDefault(),
		oras.DefaultFetchBytesOptions)
	if err != nil {
		return nil, registryFailure(source, err)
	}
	var artifact ocispec.Manifest
	_ = json.Unmarshal(text, &artifact) // what is malformed has no layer
	layer := func(mediaType string, limit int64, progress Progress) ([]byte, error) {
		at := slices.IndexFunc(artifact.Layers, func(d ocispec.Descriptor) bool { return d.MediaType == mediaType })
		if at < 0 {
			return nil, nil
		}
		return fetchLayer(ctx, repository, source, artifact.Layers[at], limit, progress)
	}
	module, err := layer(moduleType, plugins.MaxSize, progress)
	if err != nil {
		return nil, err
	}
	if module == nil {
		return nil, abi.Errorf(abi.Invalid, "%s is not a plugin: it has no layer of type %s", source, moduleType).
			WithHint("publish plugins with `hermbox plugins push`")
	}
	signature, err := layer(signatureType, plugins.MaxSignatureSize, nil)
	if err != nil {
		return nil, err
	}
	return plugins.Parse(source, module, signature)
}

func fetchLayer(
	ctx context.Context, repository *registry.Repository, source string, layer ocispec.Descriptor, limit int64,
	progress Progress,
) ([]byte, error) {
	if err := layer.Digest.Validate(); err != nil {
		return nil, failure(source, err)
	}
	body, err := repository.Fetch(ctx, layer)
	if err != nil {
		return nil, registryFailure(source, err)
	}
	defer body.Close()
	verified := content.NewVerifyReader(body, layer)
	data, err := readAll(source, verified, layer.Size, limit, progress)
	if err != nil {
		return nil, err
	}
	if err := verified.Verify(); err != nil {
		return nil, failure(source, err)
	}
	return data, nil
}

// Push publishes a plugin, with its signature, at an oci:// address. Without a tag there, the
// tag is the plugin's version. It returns the address with its tag, and the artifact's digest.
func Push(ctx context.Context, host backend.Host, f *plugins.File, target string) (address, digest string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	repository, err := open(host, target)
	if err != nil {
		return "", "", err
	}
	m, reference := f.Manifest(), repository.Reference
	reference.Reference = cmp.Or(reference.Reference, strings.ReplaceAll(m.Version, "+", "_"))
	if reference.ValidateReferenceAsTag() != nil {
		return "", "", abi.Errorf(abi.Invalid, "%.80q cannot be a tag", reference.Reference).
			WithHint("end the address with :TAG")
	}

	var layers []ocispec.Descriptor
	for _, part := range []struct {
		mediaType, suffix string
		data              []byte
	}{{moduleType, "", f.Module()}, {signatureType, plugins.SignatureSuffix, f.Signature()}} {
		if len(part.data) == 0 {
			continue
		}
		layer, err := oras.PushBytes(ctx, repository, part.mediaType, part.data)
		if err != nil {
			return "", "", registryFailure(target, err)
		}
		layer.Annotations = map[string]string{ocispec.AnnotationTitle: m.Name + ".wasm" + part.suffix}
		layers = append(layers, layer)
	}
	// The form with the type in its config is the one that older registries take too. A fixed
	// date gives the same plugin the same digest.
	artifact, err := oras.PackManifest(ctx, repository, oras.PackManifestVersion1_0, artifactType,
		oras.PackManifestOptions{
			Layers: layers,
			ManifestAnnotations: map[string]string{
				ocispec.AnnotationVersion: m.Version, ocispec.AnnotationCreated: "1970-01-01T00:00:00Z",
			},
		})
	if err == nil {
		err = repository.Tag(ctx, artifact, reference.Reference)
	}
	if err != nil {
		return "", "", registryFailure(target, err)
	}
	return "oci://" + reference.String(), artifact.Digest.String(), nil
}

func registryFailure(source string, err error) error {
	response, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return abi.Errorf(abi.Invalid, "the registry does not have %s", source).
			WithHint("check the repository and the tag, which is latest if left out")
	case errors.Is(err, auth.ErrBasicCredentialNotFound),
		answered && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden):
		return abi.Errorf(abi.Denied, "the registry refused access to %s", source).
			WithHint("sign in with `docker login`")
	}
	return failure(source, err)
}
