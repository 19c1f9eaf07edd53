package egress

import (
	"crypto/sha256"
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// minCredential is the length below which a credential could be guessed whole.
const minCredential = 8

// minToken is the length from which a secret is taken to be random, so that its format gives nothing away.
const minToken = 20

// CheckCredential returns a variable's value as it is to be sent, provided that it would be masked if it
// came back. keptFrom names who must not learn it.
func CheckCredential(name, value, keptFrom string) (string, error) {
	value = strings.TrimSpace(value)
	var problem string
	switch {
	case value == "":
		problem = "is not set"
	case slices.ContainsFunc([]byte(value), isControl):
		problem = "holds a line break or another control character"
	case len(value) < minCredential:
		problem = "cannot be kept from " + keptFrom + " unless it has at least 8 characters"
	default:
		return value, nil
	}
	return "", abi.Errorf(abi.NotConfigured, "%s %s", name, problem).
		WithHint("put %s=... in the profile's .env, or export it", name)
}

// A Credential is a secret and what a sandbox is given in its place.
type Credential struct{ Value, StandIn string }

// publicPrefixes say what kind of token follows, and programs check for them. Longer ones come first.
const publicPrefixes = `github_pat_ ghp_ gho_ ghu_ ghs_ ghr_ glpat- gldt- glptt- npm_ pypi- hf_ dckr_pat_ cio
	sk-ant-api03- sk-ant-oat01- sk-ant- sk-proj- sk-or-v1- sk- sk_live_ sk_test_ rk_live_ rk_test_
	xoxb- xoxp- xapp- AIza ya29. AKCp ATATT dapi dop_v1_ hvs. lin_api_ sntrys_ rubygems_ SG. eyJ`

func publicPrefix(value string) string {
	for prefix := range strings.FieldsSeq(publicPrefixes) {
		if strings.HasPrefix(value, prefix) && len(value)-len(prefix) >= minToken {
			return prefix
		}
	}
	return ""
}

// NewCredential makes a stand-in that has the value's length, punctuation and well-known prefix, and is
// hexadecimal if the value is. The rest comes from seed and name alone.
func NewCredential(seed []byte, name, value string) Credential {
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	const kept = "-_./+=:" // other punctuation is part of a password, and not of a format
	prefix := publicPrefix(value)
	secret, alphabet := value[len(prefix):], digits+lower+upper
	for _, narrower := range []string{digits + lower[:6], digits + upper[:6]} {
		if len(secret) >= minToken && strings.Trim(secret, narrower+kept) == "" {
			alphabet = narrower
			break
		}
	}
	random := rand.New(rand.NewChaCha8(sha256.Sum256(slices.Concat(seed, []byte("stand-in "+name)))))
	standIn := []byte(secret)
	for i, b := range standIn {
		if drawn := alphabet[random.IntN(len(alphabet))]; strings.IndexByte(kept, b) < 0 || len(secret) < minToken {
			standIn[i] = drawn
		}
	}
	return Credential{Value: value, StandIn: prefix + string(standIn)}
}

// AddTo puts the value wherever a header holds the stand-in, as it is or in a Basic pair.
func (c Credential) AddTo(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			scheme, encoded, _ := strings.Cut(value, " ")
			pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
			if strings.EqualFold(scheme, "Basic") && err == nil && strings.Contains(string(pair), c.StandIn) {
				withValue := strings.ReplaceAll(string(pair), c.StandIn, c.Value)
				values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(withValue))
			} else {
				values[i] = strings.ReplaceAll(value, c.StandIn, c.Value)
			}
		}
	}
}

// NewStandInMasker returns a masker that puts each stand-in back in the place of its value: as it is, in
// another letter case, in base64, or escaped for a URL or JSON. That changes no length.
func NewStandInMasker(credentials ...Credential) (m Masker) {
	for _, c := range credentials {
		prefix := publicPrefix(c.Value)
		replacements := spellings(prefix, c.StandIn[len(prefix):])
		var all []form
		for i, secret := range spellings(prefix, c.Value[len(prefix):]) {
			isKnown := slices.ContainsFunc(all, func(f form) bool { return string(f.secret) == secret })
			if !isKnown && len(secret) >= minCredential { // a letter may be shorter in its other case
				padded := replacements[i] + strings.Repeat("x", len(secret)) // a value may have more to escape
				all = append(all, form{[]byte(secret), []byte(padded[:len(secret)])})
			}
		}
		m.add(forms{all: all, filter: newFilter(all)})
	}
	return m
}

// spellings returns the ways in which a server is likely to write a secret that follows a prefix.
func spellings(prefix, secret string) []string {
	inJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	all := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), inJSON, strings.ReplaceAll(inJSON, "/", `\/`),
		// A header may list names, of headers or hosts, which come back in another case.
		strings.ToLower(secret), strings.ToUpper(secret), http.CanonicalHeaderKey(prefix + secret)[len(prefix):],
	}
	before := (":" + prefix)[len(prefix):] // in a Basic pair
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			// The characters at the two ends have bits of their neighbours too. Those of a pair are known.
			text := strings.Repeat(before, offset) + secret
			encoded := encoding.EncodeToString([]byte(text))
			all = append(all, encoded[(8*offset+5)/6:8*len(text)/6], encoded[8*offset/6:])
		}
	}
	return all
}
