// Package docs checks the manual, which is README.md and docs/*.md: that its commands run as they are written, that
// its links resolve, and that it stays short.
package docs

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stompgate/api"
	"stompgate/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

const root = "../.."

type page struct {
	// name is its path from the root.
	name, text string
	// prose is the text outside the blocks.
	prose  string
	blocks []block
}

// block is a fenced block. A text block right after it is not one itself, but shows its output.
type block struct {
	page                  string
	line                  int
	language, text, shown string
}

func (b block) String() string { return b.page + ":" + strconv.Itoa(b.line) }

var fence = regexp.MustCompile("^[ >]*(?:```+|~~~+)(.*)")

func parsePage(name, text string) page {
	p := page{name: name, text: text}
	var open *block
	number, lastEnd := 0, -1
	for line := range strings.Lines(text) {
		number++
		switch mark := fence.FindStringSubmatch(line); {
		case open == nil && mark == nil:
			p.prose += line
		case open == nil:
			open = &block{page: name, line: number, language: strings.TrimSpace(mark[1])}
		case mark == nil:
			open.text += line
		case open.language == "text" && open.line == lastEnd+1:
			p.blocks[len(p.blocks)-1].shown, open = open.text, nil
		default:
			p.blocks, open, lastEnd = append(p.blocks, *open), nil, number
		}
	}
	if open != nil {
		p.blocks = append(p.blocks, *open)
	}
	return p
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readPage(t *testing.T, name string) page {
	t.Helper()
	return parsePage(name, readFile(t, name))
}

func readManual(t *testing.T) []page {
	t.Helper()
	files, err := filepath.Glob(root + "/docs/*.md")
	if err != nil || len(files) == 0 {
		t.Fatalf("docs has no pages (%v)", err)
	}
	pages := []page{readPage(t, "README.md")}
	for _, file := range files {
		pages = append(pages, readPage(t, "docs/"+filepath.Base(file)))
	}
	return pages
}

func TestTheManualIsShort(t *testing.T) {
	const limit = 18_000
	words := 0
	for _, p := range readManual(t) {
		words += len(strings.Fields(p.text))
	}
	if words >= limit {
		t.Errorf("the manual has %d words, want under %d", words, limit)
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are spelt as GitHub spells them.
func (p page) anchors() (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func (p page) brokenLinks(t *testing.T) (broken []string) {
	for _, match := range link.FindAllStringSubmatch(p.prose, -1) {
		if strings.Contains(match[1], "://") {
			continue
		}
		file, anchor, hasAnchor := strings.Cut(match[1], "#")
		target := p
		if file != "" {
			name := path.Join(path.Dir(p.name), file)
			if _, err := os.Stat(filepath.Join(root, name)); err != nil {
				broken = append(broken, match[1])
				continue
			}
			if hasAnchor {
				target = readPage(t, name)
			}
		}
		if hasAnchor && !slices.Contains(target.anchors(), anchor) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func TestEveryLinkResolves(t *testing.T) {
	pages := readManual(t)
	for _, p := range pages {
		for _, target := range p.brokenLinks(t) {
			t.Errorf("%s links to %s, which does not exist", p.name, target)
		}
		if p.name != "README.md" && !strings.Contains(pages[0].prose, "]("+p.name+")") {
			t.Errorf("README.md does not link to %s", p.name)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	p := parsePage("docs/x.md", "## It's `here`\n```sh\n# comment\n```\n"+
		"[a](#its-here) [b](#comment) [c](api.md#errors) [d](api.md#gone) [e](../go.mod) [f](gone.md)\n")
	if got, want := p.brokenLinks(t), []string{"#comment", "api.md#gone", "gone.md"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	outcomeRow = regexp.MustCompile(`(?m)^ *\| ([^|]*\d{3}) \| ([^|]+) \|`)
	status     = regexp.MustCompile(`\d{3}`)
	state      = regexp.MustCompile(`[A-Z]{4,}|none`)
)

// outcomes lists each pair of a status and a state in a table of them.
func outcomes(text string) (pairs []string) {
	for _, row := range outcomeRow.FindAllStringSubmatch(text, -1) {
		for _, code := range status.FindAllString(row[1], -1) {
			for _, name := range state.FindAllString(row[2], -1) {
				pairs = append(pairs, code+" "+name)
			}
		}
	}
	return pairs
}

func TestTheOutcomesOfACommitAgreeWithTheSpec(t *testing.T) {
	specified, documented := outcomes(string(api.Spec)), outcomes(readFile(t, "docs/transactions.md"))
	if len(specified) == 0 {
		t.Fatal("the spec has no table of outcomes")
	}
	for _, pair := range specified {
		if !slices.Contains(documented, pair) {
			t.Errorf("docs/transactions.md does not say what to do on %s", pair)
		}
	}
	// The spec's table is for the failures of /commit. A request that has no transaction to show can have other statuses.
	for _, pair := range documented {
		if pair != "200 COMMITTED" && !strings.HasSuffix(pair, " none") && !slices.Contains(specified, pair) {
			t.Errorf("the spec has no %s", pair)
		}
	}
}
