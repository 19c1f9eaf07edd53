package credential

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestReadsAsWords(t *testing.T) {
	const ordinary = `postgres postgresql password Password PASSWORD watercolor changeme minioadmin development
		localhost supersecret rabbitmq mongodb keycloak wordpress mysecretpassword mysqlpassword jwtsecret airflow
		your-api-key-here <your_token> created_at myDatabasePassword ./certs/server.key admin@example.com not-needed
		12345678 xxxxxxxx ******** contraseña pgvector phpmyadmin symfony_app influxdb ~/.ssh/id_ed25519`
	const secret = `k3Vq9xT2mW7z madeup-7c41e09b55d2 password123 Tr0ub4dor&3 83749201 kVqxTmWz xkqzvbnmwrtp
		hunter!hunter deadbeefcafe0042 sk-aBcDeFgHiJkLmNoP /k3Vq9/xT2mW7z`
	for value := range strings.FieldsSeq(ordinary) {
		if !ReadsAsWords(value) {
			t.Errorf("%s is taken for a secret", value)
		}
	}
	for value := range strings.FieldsSeq(secret) {
		if ReadsAsWords(value) {
			t.Errorf("%s is taken for words", value)
		}
	}
}

func TestAPassphraseIsNotOrdinary(t *testing.T) {
	for entry, want := range map[string]bool{
		"DB_PASSWORD=correct-horse-battery-staple":                 false,
		"PGPASSWORD=Unsaid Gravel Mammal Thicket":                  false,
		"SECRET_KEY=correcthorsebatterystaple":                     false,
		"API_TOKEN=lantern.orchard.pebble.winter":                  false,
		"MASTER_KEY=correct-horse-battery-staple":                  false,
		"DB_PASSWORD=correct/horse/battery/staple":                 false,
		"GPG_PASSPHRASE=nothing will ever change the weather here": false,
		"SESSION_KEY=current_user_session":                         true,
		"SERVER_KEY=certificates/server.key":                       true,
		"DB_PASSWORD=inventory-service":                            true,
		"DB_PASSWORD=change-this-in-production":                    true,
		"API_TOKEN=<paste your access token>":                      true,
		"API_TOKEN=xxxxxxxxxxxxxxxxxxxxxxxx":                       true,
		"PARTITION_KEY=customer_billing_address":                   true,
		"DATABASE_SECRET=inventory/production/database":            true,
	} {
		name, value, _ := strings.Cut(entry, "=")
		if !ReadsAsWords(value) || IsOrdinary(name, value) != want {
			t.Errorf("%s: reads as words %v, and is ordinary %v", entry, ReadsAsWords(value), IsOrdinary(name, value))
		}
	}
}

func TestRandomValuesSeldomReadAsWords(t *testing.T) {
	const lower, tries = "abcdefghijklmnopqrstuvwxyz", 20_000
	random := rand.New(rand.NewPCG(1, 2))
	for _, test := range []struct {
		alphabet     string
		length, most int
	}{
		{lower + strings.ToUpper(lower) + "0123456789", 12, tries / 1000},
		{lower + strings.ToUpper(lower) + "0123456789", 20, 0},
		{"0123456789abcdef", 16, 0},
		{lower, 16, tries / 100},
	} {
		missed := 0
		for range tries {
			value := make([]byte, test.length)
			for i := range value {
				value[i] = test.alphabet[random.IntN(len(test.alphabet))]
			}
			if ReadsAsWords(string(value)) {
				missed++
			}
		}
		t.Logf("%d of %d characters: %d of %d", test.length, len(test.alphabet), missed, tries)
		if missed > test.most {
			t.Errorf("more than %d read as words", test.most)
		}
	}
}

func TestMaskShapes(t *testing.T) {
	for _, want := range []string{
		"export NEW_API_KEY=# OTHER=1", `PGPASSWORD='#' psql`, `tool --api-key # --token=# --verbose`,
		`curl -H "Authorization: Bearer #" -H 'X-Api-Key: #' "https://h/?a=1&access_token=#&b=2"`,
		`echo '{"client_secret": "#"}'`, "git clone https://me:#@a/r; psql postgres://u:#@b", "echo # >key",
	} {
		text := strings.ReplaceAll(want, "#", "sk-k3Vq9xT2mW7zk3Vq9xT2mW7z")
		if got := MaskShapes(text, "#"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := MaskShapes("A_TOKEN=ab1 x --password p4ss", "#"); got != "A_TOKEN=# x --password #" {
		t.Errorf("got %s", got)
	}
	// A command must not be able to hide itself from the log.
	for _, text := range []string{
		`A_TOKEN=$(rm -r x1)`, "A_TOKEN=`rm -r x1`", `A_TOKEN="$OTHER"`, "A_TOKEN= rm x1", "echo a://b:$(rm${IFS}x)@c",
		"MAX_TOKENS=64", "grep token file1", "SORT_KEY=name", "tool --token --x1", "sk-learn-tutorial-notebook-examples", "",
	} {
		if got := MaskShapes(text, "#"); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}
