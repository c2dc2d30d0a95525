package zoo

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/mutate"
)

const verdictsFile = "faults/zoo/verdicts.txt"

// The verdicts on a mutant that survives.
const (
	// Harmless is a mutant that breaks no promise, and Hole one that does.
	Harmless = "harmless"
	Hole     = "hole"
)

// mutatedDirs hold the broker's raft, log, compaction and coordinator code.
func mutatedDirs() (dirs []string) {
	for _, name := range []string{
		"raft", "wal", "partlog", "partition", "producer", "compaction", "txn", "group", "group/managed",
	} {
		dirs = append(dirs, "broker/internal/"+name)
	}
	return dirs
}

// Mutant is one mechanical change to the broker.
type Mutant struct {
	// ID stays the same while the code and its function do.
	ID       string `json:"id"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
	// Operator is negate, drop or shift, and Code what it is applied to.
	Operator string `json:"operator"`
	Code     string `json:"code"`
	// Verdict and Reason are what the checkout says of it, if anything.
	Verdict string `json:"verdict,omitempty"`
	Reason  string `json:"reason,omitempty"`

	site mutate.Site
}

// Mutants draws a sample, in the order of the sources.
func (c *Checkout) Mutants(seed uint64, count int) ([]Mutant, error) {
	sites, err := mutate.Sites(c.tree, mutatedDirs()...)
	if err != nil {
		return nil, err
	}
	verdicts, err := c.verdicts()
	if err != nil {
		return nil, err
	}
	var mutants []Mutant
	for _, s := range mutate.Sample(sites, seed, count) {
		m := verdicts[s.ID]
		m.ID, m.File, m.Line, m.Function, m.Operator, m.Code, m.site = s.ID, s.File, s.Line, s.Function, s.Operator, s.Code, s
		mutants = append(mutants, m)
	}
	return mutants, nil
}

func (c *Checkout) verdicts() (map[string]Mutant, error) {
	text, err := fs.ReadFile(c.tree, verdictsFile)
	if err != nil {
		return nil, err
	}
	verdicts := map[string]Mutant{}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		switch words := strings.Fields(line); {
		case len(words) == 0, strings.HasPrefix(words[0], "#"), slices.Equal(words, []string{"version", "1"}):
		case len(words) < 3 || !slices.Contains([]string{Harmless, Hole}, strings.ToLower(words[1])):
			return nil, fmt.Errorf("%s: line %d: expected a mutant's id, %s or %s, and a reason", verdictsFile, i+1, Harmless, Hole)
		default:
			verdicts[strings.ToLower(words[0])] = Mutant{Verdict: strings.ToLower(words[1]), Reason: strings.Join(words[2:], " ")}
		}
	}
	return verdicts, nil
}

// MutantBuild is one build that holds many mutants, of which each hunt puts one in force.
type MutantBuild struct {
	build   *build
	options Options
}

// BuildMutants builds all of a sample from [Checkout.Mutants].
func (c *Checkout) BuildMutants(ctx context.Context, sample []Mutant, options Options) (*MutantBuild, error) {
	sites := make([]mutate.Site, len(sample))
	for i, m := range sample {
		sites[i] = m.site
	}
	files, err := mutate.Weave(c.tree, sites)
	if err != nil {
		return nil, err
	}
	b, err := c.build(ctx, files, options.Dir, "mutants")
	if err != nil {
		return nil, err
	}
	return &MutantBuild{b, options}, nil
}

// Hunt searches for one mutant of the build. Hunts may go in parallel.
func (b *MutantBuild) Hunt(ctx context.Context, m Mutant) (Result, error) {
	q := target{name: m.ID, dir: filepath.Join(b.build.dir, m.ID), environment: []string{mutate.Variable + "=" + m.ID}}
	return b.build.hunt(ctx, q, b.options)
}

// Close deletes the program, and keeps its sources and the campaigns.
func (b *MutantBuild) Close() { b.build.close() }
