package checker_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// browser drives one tab of Chromium with real clicks and keys. It speaks the
// DevTools protocol over a pipe: JSON messages that each end in a zero byte.
type browser struct {
	t       *testing.T
	in, out *os.File
	replies *bufio.Reader
	calls   int
	tab     string
}

type object = map[string]any

const browserTimeout = time.Minute

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		// Windows cannot hand a child more pipes.
		if path, err := exec.LookPath(name); err == nil && runtime.GOOS != "windows" {
			return path
		}
	}
	if os.Getenv("ONCESIM_BROWSER") == "required" {
		t.Fatal("ONCESIM_BROWSER=required, but there is no Chromium on PATH")
	}
	t.Skip("no Chromium on PATH; set ONCESIM_BROWSER=required to make that an error")
	return ""
}

func startBrowser(t *testing.T) *browser {
	cmd := exec.Command(findChromium(t),
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(),
		// As on a desktop, Porcupine's frame gets a process of its own, and learns its size late.
		"--site-per-process", "--enable-features=IsolateSandboxedIframes")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	b := &browser{t: t}
	theirIn, out, err := os.Pipe()
	b.must(err)
	in, theirOut, err := os.Pipe()
	b.must(err)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	b.must(cmd.Start())
	theirIn.Close()
	theirOut.Close()
	b.in, b.out, b.replies = in, out, bufio.NewReader(in)
	t.Cleanup(func() {
		out.Close() // which ends the browser
		stuck := time.AfterFunc(browserTimeout, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		stuck.Stop()
		in.Close()
	})
	var target struct{ TargetID string }
	b.must(b.call("", "Target.createTarget", object{"url": "about:blank"}, &target))
	b.tab, err = b.attach(target.TargetID)
	b.must(err)
	b.do("Runtime.enable", nil)
	b.do("Emulation.setFocusEmulationEnabled", object{"enabled": true})
	b.do("Emulation.setDeviceMetricsOverride",
		object{"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": false})
	return b
}

func (b *browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// call fails the test if a page throws an exception meanwhile.
func (b *browser) call(session, method string, params object, result any) error {
	b.calls++
	request, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{b.calls, session, method, params})
	b.must(err)
	_, err = b.out.Write(append(request, 0))
	b.must(err)
	b.must(b.in.SetReadDeadline(time.Now().Add(browserTimeout)))
	for {
		text, err := b.replies.ReadBytes(0)
		b.must(err)
		var reply struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		b.must(json.Unmarshal(text[:len(text)-1], &reply))
		switch {
		case reply.Method == "Runtime.exceptionThrown":
			b.t.Errorf("the page threw %s", text)
		case reply.ID != b.calls:
		case reply.Error != nil:
			return fmt.Errorf("%s: %s", method, reply.Error)
		default:
			return json.Unmarshal(reply.Result, result)
		}
	}
}

func (b *browser) do(method string, params object) {
	b.t.Helper()
	b.must(b.call(b.tab, method, params, new(any)))
}

func (b *browser) attach(target string) (session string, err error) {
	var attached struct{ SessionID string }
	err = b.call("", "Target.attachToTarget", object{"targetId": target, "flatten": true}, &attached)
	return attached.SessionID, err
}

func (b *browser) evaluate(session, script string, value any) error {
	var answer struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	err := b.call(session, "Runtime.evaluate", object{"expression": script, "returnByValue": true}, &answer)
	if err != nil {
		return err
	}
	if answer.ExceptionDetails != nil {
		return fmt.Errorf("%s: %s", script, answer.ExceptionDetails)
	}
	return json.Unmarshal(answer.Result.Value, value)
}

// get returns the value of a script in the tab.
func get[T any](b *browser, script string) (value T) {
	b.t.Helper()
	b.must(b.evaluate(b.tab, script, &value))
	return value
}

func (b *browser) waitFor(what string, done func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(browserTimeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// holds is false also while a page is being replaced.
func (b *browser) holds(session, condition string) (holds bool) {
	return b.evaluate(session, "Boolean("+condition+")", &holds) == nil && holds
}

// write saves a page in a folder of its own.
func (b *browser) write(page string) (address string) {
	path := filepath.Join(b.t.TempDir(), "page.html")
	b.must(os.WriteFile(path, []byte(page), 0o600))
	return "file://" + path
}

func (b *browser) open(address string) {
	b.t.Helper()
	b.do("Page.navigate", object{"url": address})
	b.waitForPage(address)
}

func (b *browser) waitForPage(address string) {
	b.t.Helper()
	loaded := fmt.Sprintf("location.href === %q && document.readyState === 'complete'", address)
	b.waitFor(address, func() bool { return b.holds(b.tab, loaded) })
}

// frame returns the session of Porcupine's page, once that has been drawn.
func (b *browser) frame() (session string) {
	b.t.Helper()
	const drawnAndNew = "document.querySelector('.target-rect') && !window.seen && (window.seen = true)"
	b.waitFor("Porcupine's picture", func() bool {
		var targets struct {
			TargetInfos []struct{ TargetID, Type string }
		}
		b.must(b.call("", "Target.getTargets", nil, &targets))
		for _, target := range targets.TargetInfos {
			if target.Type != "iframe" {
				continue
			}
			// The frame of an earlier page may be gone by now.
			attached, err := b.attach(target.TargetID)
			if err == nil && b.holds(attached, drawnAndNew) {
				session = attached
				return true
			}
		}
		return false
	})
	return session
}

// clickAt clicks at the point, [x, y] in the window, that a script gives.
func (b *browser) clickAt(script string) {
	b.t.Helper()
	at := get[[2]float64](b, script)
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.do("Input.dispatchMouseEvent",
			object{"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1})
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.clickAt(fmt.Sprintf(`(element => {
		element.scrollIntoView({block: 'nearest'});
		const box = element.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector))
}

func (b *browser) press(key string) {
	b.t.Helper()
	code := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}[key]
	for _, kind := range []string{"rawKeyDown", "keyUp"} {
		b.do("Input.dispatchKeyEvent", object{"type": kind, "key": key, "windowsVirtualKeyCode": code})
	}
}
