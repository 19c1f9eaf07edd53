package plugins

import (
	"maps"
	"slices"
	"strings"
)

// takenPrefixes start the names of credentials that users keep for other purposes: those of
// Hermes Agent's providers and gateways, and of common tools. Naming a plugin "github" must
// not earn it GITHUB_TOKEN. The list cannot be complete, so the audit names every credential.
const takenPrefixes = `A2A AI ALIBABA ANTHROPIC API ARCEEAI AUXILIARY AWS AZURE BLUEBUBBLES BRAVE BROWSER
	BROWSERBASE BRV BUZZ CAMOFOX COHERE COPILOT DASHSCOPE DEEPINFRA DEEPSEEK DINGTALK DISCORD ELEVENLABS
	EMAIL EXA FAL FEISHU FIRECRAWL FIREWORKS GATEWAY GEMINI GH GITHUB GLM GMI GOOGLE GROQ HASS HELICONE
	HERMES HF HINDSIGHT HONCHO IRC KILOCODE KIMI KREA LINE LM MATRIX MATTERMOST MEM0 MINIMAX MISTRAL NOVITA
	NTFY NVIDIA OLLAMA OPENAI OPENCODE OPENROUTER OPENVIKING PARALLEL PERPLEXITY PHOTON PORCUPINE QQ
	RETAINDB SLACK STEPFUN SUDO SUPERMEMORY TAVILY TEAMS TELEGRAM TOGETHER TOKENHUB TOOL TWILIO UPSTAGE
	VERTEX VOICE WEBHOOK WECOM XAI XIAOMI Z ZAI
	HERMBOX TERMINAL DAYTONA DOCKER MODAL SSH VERCEL
	ACCESS ARM AUTH CARGO CI CLIENT CLOUDFLARE DATABASE DB GIT GITLAB JWT MYSQL NODE NPM POSTGRES PRIVATE
	PYPI REDIS SECRET STRIPE TWINE VAULT`

// whyNotOwn says why a variable is not the plugin's own, or nothing if it is.
func (m *Manager) whyNotOwn(plugin, variable string) string {
	own := strings.ToUpper(plugin) + "_"
	for _, other := range slices.Sorted(maps.Keys(m.host.Credentials)) {
		prefix := strings.ToUpper(other) + "_"
		if other == plugin {
			continue
		}
		// A variable that only another's --bind could get does not become that other's.
		declared := slices.Contains(m.host.Credentials[other], variable) &&
			(strings.HasPrefix(variable, prefix) || !strings.HasPrefix(variable, own))
		if declared || len(prefix) > len(own) && strings.HasPrefix(variable, prefix) {
			return "is the backend " + other + "'s"
		}
	}
	return notNamedFor(plugin, variable)
}

// notNamedFor says why a variable's name does not make it the plugin's, or nothing if it does.
func notNamedFor(plugin, variable string) string {
	own := strings.ToUpper(plugin) + "_"
	first, _, _ := strings.Cut(variable, "_")
	switch {
	case !strings.HasPrefix(variable, own):
		return "does not start with " + own
	case slices.Contains(strings.Fields(takenPrefixes), first):
		return "other programs use"
	}
	return ""
}
