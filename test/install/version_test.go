package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stompgate/internal/testkit/need"
)

func addUncommittedFile(t *testing.T, checkout string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(checkout, "uncommitted"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAGivenVersionStillNamesTheCommitAndItsChanges(t *testing.T) {
	clone, commit := newClone(t)
	addUncommittedFile(t, clone)
	binary := goInstall(t, clone, "-ldflags=-X stompgate/internal/gateway.Version=v1.2.3")
	if got, want := run(t, "", nil, binary, "--version"), "stompgate v1.2.3 (commit "+commit+"+dirty)\n"; got != want {
		t.Errorf("--version prints %q, want %q", got, want)
	}
}

func TestGoRunSaysThatItsCommitIsUnknown(t *testing.T) {
	got := run(t, root, nil, "go", "run", "-buildvcs=auto", "./cmd/gateway", "--version")
	if want := "stompgate (devel) (commit unknown)\n"; got != want {
		t.Errorf("--version prints %q, want %q", got, want)
	}
}

func TestPackageVersionsRiseWithTheHistory(t *testing.T) {
	need.Program(t, "git", "git")
	dpkg := need.Program(t, "dpkg", "dpkg")
	script, err := filepath.Abs(root + "/packaging/version")
	if err != nil {
		t.Fatal(err)
	}
	repository := t.TempDir()
	env := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}
	git := func(args string) string {
		return run(t, repository, env, "git", strings.Fields("-c user.name=test -c user.email=test@localhost "+args)...)
	}
	git("init")

	const commit = "commit --allow-empty --message=change"
	last := "0"
	next := func(want string) {
		t.Helper()
		got := strings.TrimSpace(run(t, repository, env, script))
		if want = strings.Replace(want, "COMMIT", git("rev-parse HEAD")[:12], 1); got != want {
			t.Errorf("the version is %s, want %s", got, want)
		}
		debian := strings.Replace(got, "-", "~", 1)
		run(t, "", nil, dpkg, "--validate-version", debian)
		run(t, "", nil, dpkg, "--compare-versions", last, "lt", debian)
		last = debian
	}
	git(commit)
	next("0.0.0+1.gCOMMIT")
	git(commit)
	git("tag v2-not-a-release")
	next("0.0.0+2.gCOMMIT")
	git("tag v1.9.0-rc.1")
	next("1.9.0-rc.1")
	git(commit)
	next("1.9.0-rc.1+1.gCOMMIT")
	git("tag --annotate --message=release v1.9.0")
	next("1.9.0")
	addUncommittedFile(t, repository)
	next("1.9.0+0.gCOMMIT.dirty")
	git("add .")
	git(commit)
	next("1.9.0+1.gCOMMIT")
	git("tag v1.10.0")
	next("1.10.0")

	shallow := exec.Command(script)
	shallow.Dir = t.TempDir()
	git("clone --depth=1 --no-local . " + shallow.Dir)
	if out, err := shallow.CombinedOutput(); err == nil || !strings.Contains(string(out), "--unshallow") {
		t.Errorf("a shallow clone gives %q, %v", out, err)
	}
}
