package gateway

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/hermbox/hermbox/internal/egress"
)

var (
	credential = egress.NewCredential([]byte("seed"), "TOKEN", "ghp_R3alT0kenQ7w8e9r0t1y2u3i4o5p6a7s8d9f0")
	masker     = egress.NewStandInMasker(credential)
)

func withStandIn(text string) string {
	return strings.ReplaceAll(text, credential.Value, credential.StandIn)
}

// A fileServer answers without a network.
type fileServer string

func (s fileServer) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	http.ServeContent(recorder, request, "", time.Time{}, strings.NewReader(string(s)))
	response := recorder.Result()
	response.Request = request
	return response, nil
}

func TestARangeIsThatOfTheMaskedFile(t *testing.T) {
	host := &openedHost{masker: masker}
	file := credential.Value + strings.Repeat(".", 150) + credential.Value + strings.Repeat("-", 150) + credential.Value
	rapid.Check(t, func(t *rapid.T) {
		const number = `[1-4]?[0-9]?[0-9]`
		wanted := "bytes=" + rapid.StringMatching(number+`-(`+number+`)?|-[1-9][0-9]{0,2}`).Draw(t, "range")
		get := func(roundTrip func(*http.Request) (*http.Response, error)) (status int, summary string) {
			request := httptest.NewRequest(http.MethodGet, "/", nil)
			request.Header.Set("Range", wanted)
			response, err := roundTrip(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			header := response.Header
			return response.StatusCode, header.Get("Content-Range") + header.Get("Content-Length") + string(body)
		}
		status, got := get(func(r *http.Request) (*http.Response, error) { return host.roundTrip(fileServer(file), r) })
		wantStatus, want := get(fileServer(withStandIn(file)).RoundTrip)
		switch {
		case wantStatus == http.StatusRequestedRangeNotSatisfiable && status == wantStatus:
		case wantStatus == http.StatusRequestedRangeNotSatisfiable && strings.HasSuffix(got, withStandIn(file)):
			// It runs backwards, and is ignored.
		case status != wantStatus || got != want:
			t.Fatalf("got %d %q, want %d %q", status, got, wantStatus, want)
		}
	})
}

func TestStoredGzipStopsBeforeACredential(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		noise := make([]byte, rapid.IntRange(0, 200_000).Draw(t, "size"))
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		at := rapid.IntRange(0, len(noise)).Draw(t, "at")
		split := rapid.IntRange(0, len(credential.Value)).Draw(t, "split")
		for _, text := range []string{credential.Value, credential.StandIn} {
			var packed bytes.Buffer
			w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
			_, _ = w.Write(append(noise[:at:at], text[:split]...))
			w.Flush()
			_, _ = w.Write(append([]byte(text[split:]), noise[at:]...))
			w.Close()

			passed, err := io.ReadAll(newCheckedGzip(bytes.NewReader(packed.Bytes()), masker))
			unpacked, _ := io.ReadAll(&gunzipped{from: bytes.NewReader(passed)})
			if text == credential.Value && (!errors.Is(err, errEchoed) || len(unpacked) > at+len("ghp_")) {
				t.Fatalf("%d bytes came through, then %v", len(unpacked), err)
			}
			if text == credential.StandIn && (err != nil || !bytes.Equal(passed, packed.Bytes())) {
				t.Fatalf("the control gave %d of %d bytes, then %v", len(passed), packed.Len(), err)
			}
		}
	})
}

func TestAGRPCMessageDoesNotWaitForTheNext(t *testing.T) {
	message := func(text string) string { return "\x00\x00\x00\x00" + string(rune(len(text))) + text }
	sent := message("is "+credential.Value) + message("") + message("word")
	stalled := io.MultiReader(iotest.OneByteReader(strings.NewReader(sent)), iotest.ErrReader(iotest.ErrTimeout))
	if got, _ := io.ReadAll(&grpcMessages{from: stalled, masker: masker}); string(got) != withStandIn(sent) {
		t.Errorf("got %q", got)
	}
	compressed := strings.NewReader("\x01" + sent[1:])
	if got, err := io.ReadAll(&grpcMessages{from: compressed, masker: masker}); !errors.Is(err, errEncoded) {
		t.Errorf("a compressed message gave %q, %v", got, err)
	}
}

func TestWebSocketMessagesAreMaskedAcrossFrames(t *testing.T) {
	const text, ping = 1, finalBit | 9
	frame := func(first byte, payload string) []byte {
		return append(frameHeader(first, int64(len(payload))), payload...)
	}
	rapid.Check(t, func(t *rapid.T) {
		var sent []byte
		var want, wantPings []string
		for _, padding := range rapid.SliceOf(rapid.SampledFrom([]int{0, 100, 70_000})).Draw(t, "messages") {
			message := strings.Repeat("x", padding) + credential.Value
			want = append(want, withStandIn(message))
			first := byte(text)
			for rapid.Bool().Draw(t, "split") {
				at := max(0, len(message)-rapid.IntRange(0, 50).Draw(t, "left"))
				sent = append(append(sent, frame(first, message[:at])...), frame(ping, credential.Value)...)
				message, first, wantPings = message[at:], 0, append(wantPings, credential.StandIn)
			}
			sent = append(sent, frame(first|finalBit, message)...)
		}

		var received bytes.Buffer
		if err := copyFrames(&received, iotest.HalfReader(bytes.NewReader(sent)), masker); !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		var got, pings []string
		for received.Len() > 0 {
			first, length, _ := readFrameHeader(&received)
			switch payload := string(received.Next(int(length))); first &^ finalBit {
			case text:
				got = append(got, payload)
			case 0:
				got[len(got)-1] += payload
			default:
				pings = append(pings, payload)
			}
		}
		if strings.Join(append(got, pings...), " ") != strings.Join(append(want, wantPings...), " ") {
			t.Fatalf("got %.80q and %q", got, pings)
		}
	})
	const compressed = 0x40
	var received bytes.Buffer
	if err := copyFrames(&received, bytes.NewReader(frame(finalBit|compressed|text, "?")), masker); !errors.Is(err,
		errFrame) {
		t.Errorf("a compressed frame gave %q, %v", &received, err)
	}
}
