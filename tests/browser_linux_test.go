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
	t       testing.TB
	to      io.Writer
	from    *bufio.Reader
	session string
	sent    int
}

type params = map[string]any

func newBrowser(t testing.TB) *browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	home := shortDir(t)
	cmd := exec.Command(chromium, "--headless", "--remote-debugging-pipe", "--user-data-dir="+home, "--hide-scrollbars",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*", "about:blank")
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
	// A click that the page ignores does not come this far.
	b.call("Page.addScriptToEvaluateOnNewDocument", params{"source": "clicks = 0; addEventListener('click', () => clicks++)"}, nil)
	b.emulate("light", 1280)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the page shows:\n%s", b.text("body"))
		}
	})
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

// until waits until an expression is true.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	await(b.t, expression, func() bool { return b.eval(expression) == "true" })
}

// has waits until so many elements match.
func (b *browser) has(count int, selector string) {
	b.t.Helper()
	b.until("document.querySelectorAll(%q).length === %d", selector, count)
}

func (b *browser) focused(selector string) bool {
	return b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true"
}

// press takes a key's name, which may follow "Shift+".
func (b *browser) press(name string) {
	key, shift := strings.CutPrefix(name, "Shift+")
	code := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, "ArrowUp": 38}[key]
	event := params{"type": "keyDown", "key": key, "code": key, "windowsVirtualKeyCode": code}
	if shift {
		event["modifiers"] = 8
	}
	if key == "Enter" {
		event["text"] = "\r"
	}
	b.call("Input.dispatchKeyEvent", event, nil)
	event["type"] = "keyUp"
	b.call("Input.dispatchKeyEvent", event, nil)
}

// pressUntil presses a key until a control has the focus.
func (b *browser) pressUntil(key, selector string) {
	b.t.Helper()
	for range 20 {
		if b.focused(selector) {
			return
		}
		b.press(key)
	}
	b.t.Fatalf("%s never reaches %s", key, selector)
}

// tabTo waits for a control, and moves the focus to it with Tab or Shift+Tab.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	b.until("document.querySelector(%q)?.checkVisibility()", selector)
	isBehind := fmt.Sprintf("document.activeElement.compareDocumentPosition(document.querySelector(%q)) & 2", selector)
	for range 200 {
		if b.focused(selector) {
			return
		}
		if b.eval(isBehind) == "2" {
			b.press("Shift+Tab")
		} else {
			b.press("Tab")
		}
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

// enter works a control by keyboard, as soon as the page lets it.
func (b *browser) enter(selector string) {
	b.t.Helper()
	before := b.eval("clicks")
	await(b.t, selector+" takes Enter", func() bool {
		b.tabTo(selector)
		b.press("Enter")
		return b.eval("clicks") != before
	})
}

// middleOf returns a point in the window.
func (b *browser) middleOf(selector string) (x, y float64) {
	const middle = "((box) => `${box.x + box.width / 2} ${box.y + box.height / 2}`)(document.querySelector(%q).getBoundingClientRect())"
	must(fmt.Sscan(b.eval(fmt.Sprintf(middle, selector)), &x, &y))
	return x, y
}

func (b *browser) clickAt(x, y float64) {
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", params{"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}, nil)
	}
}

func (b *browser) emulate(scheme string, width int) {
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// screenshot takes the page from its top to the end of an element.
func (b *browser) screenshot(path, last string) {
	const size = "`${innerWidth} ${Math.ceil(document.querySelector(%q).getBoundingClientRect().bottom) + 12}`"
	var width, height int
	b.eval("scrollTo(0, 0)")
	must(fmt.Sscan(b.eval(fmt.Sprintf(size, last)), &width, &height))
	clip := params{"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
	var shot struct{ Data []byte }
	b.call("Page.captureScreenshot", params{"captureBeyondViewport": true, "clip": clip}, &shot)
	noError(b.t, os.WriteFile(path, shot.Data, 0o644))
}
