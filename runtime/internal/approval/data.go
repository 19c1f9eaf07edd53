package approval

import (
	"net/url"
	"slices"
	"strings"
)

// deletingVerbs destroy data that lies beyond a tool. A verb is among the first depth operands, and
// also matches as the start of a longer one, such as delete-bucket.
var deletingVerbs = []struct {
	tools string
	depth int
	verbs string
}{
	{"kubectl oc k3s microk8s", 2, "delete drain"},
	{"helm helmfile", 1, "uninstall delete del un destroy"},
	{"kind minikube k3d eksctl kops flux argocd colima limactl multipass", 2, "delete uninstall purge"},
	{"terraform tofu terragrunt pulumi cdk cdktf sam serverless sls vagrant", 2, "destroy delete remove rm down"},
	{"aws", 2, "rm rb delete terminate purge batch-delete schedule-key-deletion"},
	{"gcloud az doctl hcloud oci scw linode-cli openstack ibmcloud", 6, "delete rm destroy purge"},
	{"gsutil bq s3cmd mcli azcopy", 1, "rm rb del remove"},
	{"rclone", 1, "delete deletefile purge sync cleanup"},
	{"restic borg", 1, "forget prune delete"},
	{"gh glab", 2, "delete"},
	{"heroku fly flyctl vercel netlify wrangler firebase railway supabase", 3, "destroy delete remove rm reset"},
	{"npm pnpm yarn cargo gem", 1, "unpublish yank"},
	{"vault consul etcdctl nomad", 3, "delete del destroy purge"},
	{"virsh lxc incus", 2, "undefine destroy delete vol-delete"},
	{"zfs zpool btrfs", 2, "destroy rollback delete"},
}

// readingVerbs end the search for a verb: what follows one is a name.
const readingVerbs = "get list ls describe show view help create exec cp plan"

// toolOptions take a value, which may come before the verb.
const toolOptions = "-n -R --namespace --context --kube-context --kubeconfig --cluster --profile --region " +
	"--project --endpoint-url --output --repo --subscription --app --config --cwd"

// checkData examines clients of databases, clusters and clouds.
func (c *checker) checkData(name string, args []string) {
	c.checkDatabase(name, args)
	for _, d := range deletingVerbs {
		if oneOf(name, d.tools) && !isRehearsal(args) {
			words := parseLine(args, toolOptions).operands
			c.flagIf(hasVerb(words[:min(d.depth, len(words))], d.verbs), ruleRemoteDelete)
			c.flagIf(deletesByOption(name, words, args), ruleRemoteDelete)
		}
	}
	switch name {
	case "curl":
		c.request(parseLine(args, "-X --request").values("-X --request"), args)
	case "wget":
		c.request(parseLine(args, "--method").values("--method"), args)
	case "http", "https", "xh":
		c.request([]string{parseLine(args, "-a --auth").operand(0)}, args)
	case "lvremove", "vgremove":
		c.flag(ruleRemoteDelete)
	case "crontab":
		c.flagIf(parseLine(args, "-u").has("-r"), ruleRemoteDelete)
	}
}

func isRehearsal(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return oneOf(arg, "-h -help --help help --dry-run --dryrun --dry-run=client --dry-run=server --preview-only")
	})
}

func hasVerb(words []string, verbs string) bool {
	for _, word := range words {
		if oneOf(word, readingVerbs) {
			return false
		}
		word = word[strings.LastIndexByte(word, ':')+1:] // apps:destroy
		for verb := range strings.FieldsSeq(verbs) {
			if word == verb || strings.HasPrefix(word, verb+"-") {
				return true
			}
		}
	}
	return false
}

func deletesByOption(name string, words, args []string) bool {
	switch name {
	case "terraform", "tofu", "terragrunt":
		return slices.Contains(words, "apply") && slices.Contains(args, "-destroy")
	case "kubectl", "oc":
		return slices.Contains(args, "--prune") || slices.Contains(words, "replace") && slices.Contains(args, "--force")
	case "aws", "gcloud", "s3cmd":
		return slices.ContainsFunc(args, func(arg string) bool {
			return oneOf(arg, "--delete --delete-removed --delete-unmatched-destination-objects")
		})
	case "gsutil":
		return slices.Contains(words, "rsync") && slices.Contains(args, "-d")
	case "gh", "glab":
		return slices.ContainsFunc(parseLine(args, "-X --method").values("-X --method"), isDelete)
	}
	return false
}

func isDelete(method string) bool { return strings.EqualFold(method, "DELETE") }

// request examines an HTTP client, given the methods that it is told to use.
func (c *checker) request(methods, args []string) {
	if !slices.ContainsFunc(methods, isDelete) {
		return
	}
	elsewhere := slices.ContainsFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "http") && strings.Contains(arg, "://") && !isLoopback(arg)
	})
	c.flag(ruleHTTPDelete)
	c.flagOutsideIf(elsewhere || !slices.ContainsFunc(args, isLoopback), ruleHTTPDelete)
}

func isLoopback(address string) bool {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// The port is often a variable.
	parsed, err := url.Parse(strings.ReplaceAll(address, ":"+unknown, ":0"))
	return err == nil && oneOf(parsed.Hostname(), "localhost 127.0.0.1 0.0.0.0 ::1")
}

// resettingTasks empty a project's database. Each is a program or a script, and then its arguments.
var resettingTasks = []struct{ tools, words string }{
	{"rails rake", "db:drop db:reset db:purge db:drop:all db:migrate:reset db:schema:load db:truncate_all"},
	{"manage.py django-admin", "flush reset_db"},
	{"artisan", "migrate:fresh migrate:reset migrate:refresh db:wipe"},
	{"mix", "ecto.drop ecto.reset"},
	{"prisma", "reset --force-reset --accept-data-loss"},
	{"sequelize sequelize-cli typeorm", "db:drop db:migrate:undo:all schema:drop"},
	{"diesel sqlx dbmate", "drop reset"},
	{"flyway liquibase", "clean drop-all dropAll"},
	{"mysqladmin mariadb-admin", "drop"},
	{"pg_restore", "-c --clean"},
	{"mongorestore mongoimport", "--drop"},
	{"redis-cli valkey-cli", "flushall flushdb FLUSHALL FLUSHDB"},
}

func (c *checker) checkDatabase(name string, args []string) {
	switch name {
	case "sqlite3", "duckdb":
		if c.givesSQL(args) {
			c.flag(ruleSQL)
			file := parseLine(args, "").operands
			c.lose(Loss{Kind: LoseFile, Follow: true, Dangerous: true}, file[:min(len(file), 2)]...)
		}
	case "psql", "pgcli", "mysql", "mariadb", "sqlcmd", "clickhouse-client", "clickhouse", "cqlsh", "cockroach":
		c.flagOutsideIf(c.givesSQL(args), ruleSQL)
	case "mongo", "mongosh":
		code := strings.Join(strings.Fields(strings.Join(args, " ")+c.input()), "")
		c.flagOutsideIf(containsAny(code, ".dropDatabase( .drop( .deleteMany({}) .deleteMany() .remove({})"), ruleSQL)
	case "redis-cli", "valkey-cli":
		c.flagOutsideIf(containsAny(strings.ToLower(c.input()), "flushall flushdb"), ruleSQL)
		c.flagOutsideIf(c.bulk && containsAny(strings.ToLower(strings.Join(args, " ")), "del unlink"), ruleSQL)
	case "dropdb", "pg_dropcluster":
		c.flagOutsideIf(!slices.Contains(args, "--help"), ruleSQL)
	case "python", "python3", "php", "ruby":
		if len(args) > 0 {
			name, args = programName(args[0]), args[1:]
		}
	}
	for _, task := range resettingTasks {
		if oneOf(name, task.tools) && !slices.Contains(args, "--help") {
			c.flagOutsideIf(slices.ContainsFunc(args, func(arg string) bool { return oneOf(arg, task.words) }), ruleSQL)
		}
	}
}

func containsAny(text, list string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(part string) bool { return strings.Contains(text, part) })
}

// givesSQL reports whether a client is given a statement that destroys data.
func (c *checker) givesSQL(args []string) bool {
	for _, arg := range args {
		if oneOf(arg[:min(2, len(arg))], "-c -e") {
			arg = arg[2:]
		}
		if destroysData(arg) {
			return true
		}
	}
	return destroysData(c.input())
}

func destroysData(sql string) bool {
	sql = strings.ReplaceAll(strings.ToLower(sql), "truncate(", "(") // MySQL's rounding function
	for statement := range strings.SplitSeq(sql, ";") {
		previous, deletes := "", false
		for word := range identifiers(statement) {
			switch {
			case previous == "drop" && oneOf(word, "table database schema keyspace column owned"),
				previous == "truncate":
				return true
			case previous == "delete" && word == "from":
				deletes = true
			case word == "where":
				deletes = false
			}
			previous = word
		}
		if deletes {
			return true
		}
	}
	return false
}
