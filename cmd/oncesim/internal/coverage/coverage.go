// Package coverage sums up a profile of Go's coverage: the share of each package
// that ran, and by file and function the code that did not. It imports nothing of ours.
package coverage

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/tools/cover"
)

// Package is how much of one package ran.
type Package struct {
	// Name is its folder, from the root of the module.
	Name       string `json:"name"`
	Statements int    `json:"statements"`
	Reached    int    `json:"reached"`
	// Gaps are in order of file and line.
	Gaps []Gap `json:"gaps"`
}

// Percent is the share of the statements that ran. It is rounded down to a tenth,
// so that a package with a gap never shows as 100.
func (p Package) Percent() float64 { return float64(1000*p.Reached/max(p.Statements, 1)) / 10 }

// Gap is neighbouring statements of one function, none of which ran.
type Gap struct {
	File string `json:"file"`
	// Function is empty in the value of a package's variable.
	Function   string `json:"function"`
	FirstLine  int    `json:"first_line"`
	LastLine   int    `json:"last_line"`
	Statements int    `json:"statements"`
	// Code is the text of the first line.
	Code string `json:"code"`
}

// Read sums up the files of a profile whose import path starts with a module's
// path and then dir. The sources are that module's, as they were built.
func Read(profile io.Reader, sources fs.FS, module, dir string) ([]Package, error) {
	files, err := cover.ParseProfilesFromReader(profile)
	if err != nil {
		return nil, err
	}
	var packages []Package
	for _, file := range files {
		if !strings.HasPrefix(file.FileName, module+"/"+dir+"/") {
			continue
		}
		name := strings.TrimPrefix(file.FileName, module+"/")
		i := slices.IndexFunc(packages, func(p Package) bool { return p.Name == path.Dir(name) })
		if i < 0 {
			i = len(packages)
			packages = append(packages, Package{Name: path.Dir(name), Gaps: []Gap{}})
		}
		src, err := parse(sources, name)
		if err != nil {
			return nil, err
		}
		packages[i].add(src, file.Blocks)
	}
	slices.SortFunc(packages, func(a, b Package) int { return cmp.Compare(a.Name, b.Name) })
	return packages, nil
}

func (p *Package) add(src *source, blocks []cover.ProfileBlock) {
	inGap := false
	for _, block := range blocks {
		p.Statements += block.NumStmt
		switch {
		case block.NumStmt == 0:
		case block.Count > 0:
			p.Reached += block.NumStmt
			inGap = false
		default:
			p.addGap(src.gap(block), inGap)
			inGap = true
		}
	}
}

func (p *Package) addGap(gap Gap, followsGap bool) {
	if !followsGap || p.Gaps[len(p.Gaps)-1].Function != gap.Function {
		p.Gaps = append(p.Gaps, gap)
		return
	}
	last := &p.Gaps[len(p.Gaps)-1]
	last.LastLine = max(last.LastLine, gap.LastLine)
	last.Statements += gap.Statements
}

type source struct {
	name      string
	lines     []string
	positions *token.FileSet
	tree      *ast.File
}

func parse(sources fs.FS, name string) (*source, error) {
	text, err := fs.ReadFile(sources, name)
	if err != nil {
		return nil, fmt.Errorf("reading the source of the profile: %w", err)
	}
	src := &source{name: name, lines: strings.Split(string(text), "\n"), positions: token.NewFileSet()}
	src.tree, err = parser.ParseFile(src.positions, name, text, parser.SkipObjectResolution)
	return src, err
}

// gap narrows a block, which may begin and end at a brace, to its statements.
func (s *source) gap(block cover.ProfileBlock) Gap {
	gap := Gap{File: path.Base(s.name), Statements: block.NumStmt}
	ast.Inspect(s.tree, func(node ast.Node) bool {
		if node == nil {
			return false
		}
		from, to := s.positions.Position(node.Pos()), s.positions.Position(node.End())
		if from.Line > block.EndLine || to.Line < block.StartLine {
			return false
		}
		switch node := node.(type) {
		case *ast.FuncDecl:
			gap.Function = nameOf(node)
		case *ast.BlockStmt: // only its brace lies in the block
		case ast.Stmt:
			if startsIn(block, from) {
				gap.FirstLine = cmp.Or(gap.FirstLine, from.Line)
				gap.LastLine = max(gap.LastLine, min(to.Line, block.EndLine))
			}
		}
		return true
	})
	if gap.FirstLine > 0 {
		gap.Code = strings.TrimSpace(s.lines[gap.FirstLine-1])
	}
	return gap
}

func startsIn(block cover.ProfileBlock, at token.Position) bool {
	afterStart := at.Line > block.StartLine || at.Line == block.StartLine && at.Column >= block.StartCol
	beforeEnd := at.Line < block.EndLine || at.Line == block.EndLine && at.Column < block.EndCol
	return afterStart && beforeEnd
}

func nameOf(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return function.Name.Name
	}
	return strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*") + "." + function.Name.Name
}
