package tests

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

var screenshots = flag.String("screenshots", "", "a `folder` for pictures of the dashboard")

// contrast is the lowest ratio, as WCAG defines it, of any text's colour to that of a card.
const contrast = `(() => {
	const luminance = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((c) => c / 255)
		.map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
		.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
	const card = luminance(getComputedStyle(document.querySelector("section")).backgroundColor);
	const texts = [...document.querySelectorAll("main :not(#use, .once, input)")].map((e) => luminance(getComputedStyle(e).color));
	return [card > 0.5 ? "light" : "dark", Math.min(...texts.map((text) => Math.max(text / card, card / text)))].join(" ");
})()`

// Agents work in two projects, on a network of the test's own. docs/dashboard.png is a picture of this.
func TestDashboardWithAgentsAtWork(t *testing.T) {
	t.Parallel()
	needPrograms(t, "curl", "chromium")
	testnet.Isolated(t, func(t *testing.T, n *testnet.Network) {
		n.Name(testnet.Public, "registry.example", "rates.example", "cdn.example")
		n.ServeWeb(t, sayHost)
		home, pictures := shortDir(t), os.Getenv("SCREENSHOTS")
		if pictures != "" {
			program(t, "../cmd/hermbox")
			noError(t, syscall.Mount("tmpfs", "/home", "tmpfs", 0, "")) // in this test's own mount namespace
			home = "/home/dev"
		}
		v := viewerAt(t, home)
		v.compilePlugins()
		v.Configure("terminal: {backend: jail, network_allow: [registry.example]}")
		v.Write(v.Project+"/src/cart.js", "export function total(items) {\n  return sum(items) * 1.19;\n}\n")
		v.Write(v.Project+"/report.csv", "a,b\n")
		api := v.in(v.Home + "/billing")

		// With no page open and no queue, a host is refused at once.
		const fetch = "curl -sO http://registry.example/sdk.tgz && curl -s http://rates.example/eur"
		v.wantExit(api.start("exec", "--session", "codex", "--", fetch), 6)
		v.hermbox("exec", "--session", "claude", "--", "sed -i 's/1.19/(1 + taxRate)/' src/cart.js")
		v.api.call("POST", "/v1/media", params{"text": "MEDIA:" + v.Project + "/report.csv"})
		api.Write(api.Project+"/scripts/test", "until [ -e done ]; do sleep 0.2; done\n")
		api.Write(api.Project+"/scripts/serve", "echo 'listening on :8080'; echo 'GET /invoices 200 4ms'; sleep 600\n")
		job := api.hermbox("exec", "--session", "codex", "--background", "--", "sh scripts/serve")
		v.hermbox("config", "set", "approvals.queue", "true")
		api.start("exec", "--session", "codex", "--", "sh scripts/test --all")
		v.start("exec", "--session", "claude", "--", "git push --force origin main")

		v.open(v.api.Dashboard)
		v.shows("#questions", "git push --force")
		v.shows(sessionRow("codex"), "running", "reached", "registry.example", "refused", "rates.example")
		v.expand(sessionRow("claude") + " [id$=':diff']")
		v.shows(".diff", "taxRate")
		v.expand(withID("job:" + job))
		v.shows(".output", "listening")
		v.shows("#deliveries", "delivered")
		v.shows("#backends", "jail")
		await(t, "every backend has been checked", func() bool { return !strings.Contains(v.text("#backends"), "checking") })
		v.lookAtIt(pictures)

		v.confirm("[aria-label='Allow rates.example']", "rates.example", "network_allow")
		v.shows(sessionRow("codex"), "allowed now")
		if got := api.hermbox("exec", "--session", "other", "--", "curl -s http://rates.example"); got != "rates.example" {
			t.Errorf("once it is allowed: %q", got)
		}
		v.expand(sessionRow("other"))
		v.expand(sessionRow("other") + " [id$=':access']")
		v.shows(sessionRow("other")+" [id$=':access']", api.Project, "rates.example", "started earlier")

		asking := v.start("exec", "--session", "other", "--", "curl -s http://cdn.example")
		v.shows("#questions", "Reach cdn.example?")
		v.enter(".question:has(h3 code) .session")
		v.wantExit(asking, 0)
		v.shows("#access", "cdn.example")
	}, "SCREENSHOTS="+*screenshots)
}

// lookAtIt checks the page in light and dark, wide and narrow, and takes pictures if it is given a folder.
func (v viewer) lookAtIt(folder string) {
	for _, scheme := range []string{"dark", "light"} {
		for _, width := range []int{360, 1280} {
			v.emulate(scheme, width)
			var shown string
			var ratio float64
			if must(fmt.Sscan(v.eval(contrast), &shown, &ratio)); shown != scheme || ratio < 4.5 {
				v.t.Errorf("asked for %s, the page is %s with a contrast of %.1f", scheme, shown, ratio)
			}
			if v.eval("document.documentElement.scrollWidth > innerWidth") != "false" {
				v.t.Errorf("the page is wider than %d pixels", width)
			}
			if folder != "" {
				noError(v.t, os.MkdirAll(folder, 0o755))
				v.eval("document.activeElement.blur()")
				v.has(0, "main [aria-disabled]")
				v.screenshot(fmt.Sprintf("%s/%s-%d.png", folder, scheme, width), "main")
			}
		}
	}
	if folder != "" {
		v.screenshot(folder+"/dashboard.png", "#jobs")
	}
}
