package acmebox

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestStartRefusesToExposeTheMachine(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "localhost.example:0"} {
		if _, err := Start(address, "long-enough", t.TempDir()); err == nil || !strings.Contains(err.Error(), "not a loopback") {
			t.Errorf("%s gave %v", address, err)
		}
	}
	if _, err := Start("127.0.0.1:0", "", t.TempDir()); err == nil {
		t.Error("it started without a token")
	}
	server, err := Start("127.0.0.1:0", "long-enough", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	server.Close()
}

func TestBoxEndsItsProcesses(t *testing.T) {
	if _, err := os.Stat("/proc/self/environ"); err != nil {
		t.Skip("there is no /proc")
	}
	b, err := newBox(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer b.stop()
	if code, _, err := b.run("sleep 600", 50*time.Millisecond); code != 137 || err != nil {
		t.Errorf("a timeout gave %d, %v", code, err)
	}
	_, pid, err := b.run("setsid sleep 600 & printf $!", 0)
	alive := func() bool {
		for range 20 { // the file is empty for a moment during exec
			if command, _ := os.ReadFile("/proc/" + pid + "/cmdline"); len(command) > 0 {
				return true
			}
			time.Sleep(5 * time.Millisecond)
		}
		return false
	}
	if err != nil || !alive() {
		t.Fatalf("the background child did not outlive its command: %v", err)
	}
	if b.stop(); alive() {
		t.Error("the background child outlived its box")
	}
}
