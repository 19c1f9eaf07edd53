package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A browser is one tab of a real Chromium, driven by the DevTools protocol over pipes.
type browser struct {
	t       *testing.T
	to      io.Writer
	from    *bufio.Reader
	session string
	sent    int
	// accept is the answer to the page's questions.
	accept bool
}

type params = map[string]any

func newBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	home := shortDir(t)
	cmd := exec.Command(chromium, "--headless", "--remote-debugging-pipe", "--user-data-dir="+home, "--hide-scrollbars",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "about:blank")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // or it will not start
	}
	commands, to, err := os.Pipe()
	noError(t, err)
	from, replies, err := os.Pipe()
	noError(t, err, from.SetReadDeadline(time.Now().Add(5*time.Minute)))
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{commands, replies}, &syscall.SysProcAttr{Setpgid: true}
	noError(t, cmd.Start(), commands.Close(), replies.Close())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		to.Close()
		from.Close()
	})

	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Page.enable", nil, nil)
	b.call("Runtime.enable", nil, nil)
	b.call("Log.enable", nil, nil)
	b.call("Emulation.setFocusEmulationEnabled", params{"enabled": true}, nil)
	return b
}

func (b *browser) send(method string, in params) int {
	b.sent++
	message := params{"id": b.sent, "method": method}
	if in != nil {
		message["params"] = in
	}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	must(fmt.Fprintf(b.to, "%s\x00", must(json.Marshal(message))))
	return b.sent
}

// call also fails the test for an exception, or a breach of the page's own policy, that it hears of.
func (b *browser) call(method string, in params, out any) {
	b.t.Helper()
	for id := b.send(method, in); ; {
		text, err := b.from.ReadString(0)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		noError(b.t, err, json.Unmarshal([]byte(strings.TrimSuffix(text, "\x00")), &message))
		switch {
		case message.Method == "Page.javascriptDialogOpening":
			b.send("Page.handleJavaScriptDialog", params{"accept": b.accept})
		case message.Method == "Runtime.exceptionThrown", message.Method == "Log.entryAdded" && strings.Contains(text, `"source":"security"`):
			b.t.Errorf("in the page: %s", text)
		case message.ID != id:
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		case out == nil:
			return
		default:
			noError(b.t, json.Unmarshal(message.Result, out))
			return
		}
	}
}

// eval returns an expression's value as text, or what it throws.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	var out struct {
		Result struct{ Value, Description string }
	}
	b.call("Runtime.evaluate", params{"expression": "String(" + expression + ")"}, &out)
	return out.Result.Value + out.Result.Description
}

func (b *browser) open(url string) { b.call("Page.navigate", params{"url": url}, nil) }

func (b *browser) text(selector string) string {
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector))
}

// shows waits until an element shows each of some texts.
func (b *browser) shows(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		await(b.t, fmt.Sprintf("%s shows %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
	}
}

func (b *browser) press(key string) {
	event := params{"type": "keyDown", "key": key, "code": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "ArrowUp": 38}[key]}
	if key == "Enter" {
		event["text"] = "\r"
	}
	b.call("Input.dispatchKeyEvent", event, nil)
	event["type"] = "keyUp"
	b.call("Input.dispatchKeyEvent", event, nil)
}

// pressUntil presses a key until the control with the given id has the focus.
func (b *browser) pressUntil(key, id string) {
	b.t.Helper()
	for range 60 {
		if b.eval("document.activeElement.id") == id {
			return
		}
		b.press(key)
	}
	b.t.Fatalf("%s never reaches %s", key, id)
}

func (b *browser) emulate(scheme string, width int) {
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (b *browser) screenshot(path string) {
	var shot struct{ Data []byte }
	b.call("Page.captureScreenshot", params{"captureBeyondViewport": true}, &shot)
	noError(b.t, os.WriteFile(path, shot.Data, 0o644))
}
