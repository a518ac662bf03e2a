package docs

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Every block of the manual, but for text and diagrams, is accounted for in one of three ways:
//
//   - It is an sh block on a page in followed, and this package runs it.
//   - It is in runElsewhere, which names the test or script that runs it.
//   - Its first line starts with notRun, and gives the reason.

const notRun = "# Not run by the tests"

// followed are the pages whose commands a reader runs here, each with a script for what the page takes as given.
var followed = map[string]string{
	"README.md":             "",
	"docs/api.md":           "",
	"docs/brokers.md":       "",
	"docs/cluster.md":       "stompgate key billing --keys-file keys.txt; echo 'billing send queue orders' > rules.txt; echo guest > password.txt",
	"docs/configuration.md": "",
	"docs/ledger.md":        "",
	"docs/operations.md":    "",
	"docs/queues.md":        "",
	"docs/rabbitmq.md":      "",
	"docs/receiving.md":     "",
	"docs/sdks.md":          "",
	"docs/security.md":      "",
	"docs/sending.md":       "",
	"docs/transactions.md":  "",
}

type registration struct {
	page string
	// has is text that picks out the block: part of a command, or the opening fence.
	has string
	// by is a script that .ci/run calls, or a package's folder and a test in it.
	by string
	// proof is text in that script or package which shows that it runs the block. If it reads the block, that is the page's name.
	proof string
}

var runElsewhere = []registration{
	{"docs/architecture.md", "go generate ./...", ".ci/run", "\ngo generate ./...\n"},
	{"docs/brokers.md", "go run ./cmd/broker", "cmd/broker TestPrintedCommandReachesTheBroker", "c.run("},
	{"docs/cluster.md", "```haproxy", "test/cluster TestARollingRestartFailsNoRequestAndRunsNoJobTwice", "docs/cluster.md"},
	{"docs/cluster.md", "```yaml", "test/install TestKubernetesSettingsMakeACluster", "docs/cluster.md"},
	{"docs/install.md", "go build -o bin/stompgate", ".ci/packages", "recipe 'From source'"},
	{"docs/install.md", "packaging/build", ".ci/packages", "recipe 'Building the packages'"},
	{"docs/install.md", "tar -xzf", ".ci/packages", "recipe 'An archive'"},
	{"docs/install.md", "dpkg --install", ".ci/packages", "bash .ci/debian"},
	{"docs/install.md", "/etc/stompgate/keys.txt", ".ci/packages", "bash .ci/debian"},
	{"docs/receiving.md", "```js", "test/web TestTheEventSourceRecipeResumesAfterRestarts", "docs/receiving.md"},
	{"docs/sdks.md", "```go", "test/sdk TestScenarios", "docs/sdks.md"},
	{"docs/sdks.md", "```ts", "test/sdk TestScenarios", "docs/sdks.md"},
	{"docs/sdks.md", "```python", "test/sdk TestScenarios", "docs/sdks.md"},
	{"docs/sdks.md", "go mod edit -replace stompgate/sdk/go=", "test/sdk TestGoSDKFromAGitURL", `"-replace", "stompgate/sdk/go="`},
	{"docs/sdks.md", `npm install "git+file:`, "test/sdk TestTypeScriptSDKFromAGitURL", `npmInstall(t, "git+"`},
	{"docs/sdks.md", "#subdirectory=sdk/python", "test/sdk TestPythonSDKFromAGitURL", "#subdirectory=sdk/python"},
	{"docs/sdks.md", "go -C examples/go", "test/sdk TestWorkers", `"-C", "examples/go"`},
	{"docs/sdks.md", "examples/typescript ci", ".ci/sdk-typescript", "examples/typescript ci"},
	{"docs/sdks.md", "examples/typescript run build", "test/sdk TestWorkers", `"examples/typescript", "run", "build"`},
	{"docs/sdks.md", "openApiNullable=false,containerDefaultToNull=true", "test/sdk TestAGeneratedJavaClientCommits", "openApiNullable=false,containerDefaultToNull=true"},
	{"docs/security.md", "```rules", "test/security TestTheRulesOnTheSecurityPageWork", "docs/security.md"},
}

func (r registration) covers(b block) bool {
	return r.page == b.page && (r.has == "```"+b.language || strings.Contains(b.text, r.has))
}

func (b block) isMarked() bool { return strings.HasPrefix(b.text, notRun) }

func (b block) isRunElsewhere() bool {
	return slices.ContainsFunc(runElsewhere, func(r registration) bool { return r.covers(b) })
}

func (b block) isRunHere() bool {
	_, isFollowed := followed[b.page]
	return isFollowed && b.language == "sh" && !b.isMarked() && !b.isRunElsewhere()
}

func (b block) isAccountedFor() bool {
	return b.language == "text" || b.language == "mermaid" || b.isRunHere() || b.isRunElsewhere() || b.isMarked()
}

func TestEveryBlockIsRunOrMarked(t *testing.T) {
	for _, p := range readManual(t) {
		for _, b := range p.blocks {
			if !b.isAccountedFor() {
				t.Errorf("nothing runs the block at %s: add it to followed or runElsewhere, or start it with %q and a reason", b, notRun+":")
			}
		}
	}
}

func TestABlockThatNothingRunsIsFound(t *testing.T) {
	for _, c := range []struct {
		page, text string
		want       bool
	}{
		{"docs/new.md", "```sh\nmake\n```\n", false},
		{"docs/new.md", "- Then:\n  ```sh\n  make\n  ```\n", false},
		{"docs/new.md", "```sh\nmake\n" + notRun + ": too late.\n```\n", false},
		{"docs/new.md", "```sh\n" + notRun + ": needs make.\nmake\n```\n", true},
		{"README.md", "```\nmake\n```\n", false},
		{"docs/receiving.md", "```json\n{}\n```\n", false},
	} {
		if got := parsePage(c.page, c.text).blocks[0].isAccountedFor(); got != c.want {
			t.Errorf("%q in %s: got %v", c.text, c.page, got)
		}
	}
}

func TestWhatRunsABlockElsewhereExists(t *testing.T) {
	for _, r := range runElsewhere {
		if !slices.ContainsFunc(readPage(t, r.page).blocks, r.covers) {
			t.Errorf("%s has no block with %q", r.page, r.has)
		}
		if r.proof == "" || !strings.Contains(sourceOf(t, r.by), r.proof) {
			t.Errorf("%s does not have %q, so it may not run that block of %s", r.by, r.proof, r.page)
		}
	}
}

// sourceOf returns a script, or all the tests of a package, once it has seen that CI runs what is named.
func sourceOf(t *testing.T, by string) (source string) {
	t.Helper()
	folder, test, isTest := strings.Cut(by, " ")
	if !isTest {
		// One loop calls the scripts of all the SDKs.
		called := regexp.MustCompile(`sdk-\w+`).ReplaceAllLiteralString(by, "sdk-$language")
		if by != ".ci/run" && !strings.Contains(readFile(t, ".ci/run"), called) {
			t.Errorf(".ci/run does not call %s", by)
		}
		return readFile(t, by)
	}
	files, _ := filepath.Glob(filepath.Join(root, folder, "*_test.go")) // none is an error below
	for _, file := range files {
		source += readFile(t, filepath.Join(folder, filepath.Base(file)))
	}
	if !strings.Contains(source, "\nfunc "+test+"(t *testing.T)") {
		t.Errorf("%s has no %s", folder, test)
	}
	return source
}

var inlineCommand = regexp.MustCompile("`((?:stompgate|gateway|go|curl) [^`]+)`")

func TestACommandInProseIsAlsoInABlock(t *testing.T) {
	pages := readManual(t)
	var blocks strings.Builder
	for _, p := range pages {
		for _, b := range p.blocks {
			blocks.WriteString(b.text)
		}
	}
	for _, p := range pages {
		for _, match := range inlineCommand.FindAllStringSubmatch(p.prose, -1) {
			// Capitals stand for what varies, which no command as written has.
			if !strings.Contains(blocks.String(), match[1]) && !regexp.MustCompile(` [A-Z]{3,}\b`).MatchString(match[1]) {
				t.Errorf("%s gives `%s` in prose only, where nothing runs it", p.name, match[1])
			}
		}
	}
}
