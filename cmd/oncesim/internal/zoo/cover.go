package zoo

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/coverage"
)

const brokerDir = "broker"

// Coverage is what one campaign ran of the broker. As JSON it is the output of "oncesim coverage --json".
type Coverage struct {
	effort
	// Findings counts the campaign's, and Campaign is its folder.
	Findings int    `json:"findings"`
	Campaign string `json:"campaign"`
	// Profile is a file for go tool cover.
	Profile  string             `json:"profile"`
	Packages []coverage.Package `json:"packages"`
}

// BrokerPackages lists the last part of the path of each of the broker's packages.
func (c *Checkout) BrokerPackages() (names []string, err error) {
	err = fs.WalkDir(c.tree, brokerDir, func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".go" {
			names = append(names, path.Base(path.Dir(name)))
		}
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// Cover builds the unchanged sources with Go's coverage, in a new folder of out,
// and runs that build's campaign with some flags.
func (c *Checkout) Cover(ctx context.Context, out string, campaignFlags []string) (*Coverage, error) {
	// A program writes its counters only if its main package has some.
	b, err := c.build(ctx, nil, out, "coverage", "-cover", "-coverpkg=./"+brokerDir+"/...,./cmd/oncesim")
	if err != nil {
		return nil, err
	}
	defer b.close()
	counters, err := newFolder(b.dir, "counters")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(counters)

	result := &Coverage{Campaign: filepath.Join(b.dir, "campaign"), Profile: filepath.Join(b.dir, "cover.out")}
	ours := []string{"--json", "--no-replay", "--out", result.Campaign}
	cmd := exec.CommandContext(ctx, b.program, slices.Concat([]string{"campaign"}, campaignFlags, ours)...)
	cmd.Env = append(os.Environ(), "GOCOVERDIR="+counters) // each worker inherits it, and adds a file as it ends
	r, err := runCampaign(cmd)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	result.effort, result.Findings = r.effort, len(r.Findings)

	cmd = exec.CommandContext(ctx, "go", "tool", "covdata", "textfmt", "-i", counters, "-o", result.Profile)
	cmd.Dir = c.root
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("joining the workers' coverage: %w\n%s", err, output))
	}
	profile, err := os.Open(result.Profile)
	if err != nil {
		return nil, err
	}
	defer profile.Close()
	result.Packages, err = coverage.Read(profile, c.tree, modulePath, brokerDir)
	return result, err
}
