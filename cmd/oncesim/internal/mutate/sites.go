// Package mutate makes small mechanical changes to Go source: it negates a
// condition, drops a statement or shifts a bound. One build holds many such
// mutants, and an environment variable picks the one in force. It imports
// nothing of ours.
package mutate

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// The operators.
const (
	Negate = "negate"
	Drop   = "drop"
	Shift  = "shift"
)

// Site is one possible mutant.
type Site struct {
	// ID depends on the file, the function and the code, and not on the line.
	ID             string
	File, Function string
	Line           int
	Operator       string
	// Code is what is negated, dropped or shifted.
	Code string

	start, end int
	// left and right are a comparison's operands, and op the operator between.
	left, op, right string
}

// Sites lists every site in some folders of a tree, leaving out tests and
// the code that only checks or observes the rest.
func Sites(tree fs.FS, dirs ...string) ([]Site, error) {
	var sites []Site
	for _, dir := range dirs {
		names, err := fs.Glob(tree, path.Join(dir, "*.go"))
		if err != nil || len(names) == 0 {
			return nil, fmt.Errorf("expected Go files in %s", dir)
		}
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") || path.Base(name) == "invariants.go" || path.Base(name) == "observe.go" {
				continue
			}
			f := finder{name: name, positions: token.NewFileSet(), repeats: map[string]int{}}
			if err := f.search(tree); err != nil {
				return nil, err
			}
			sites = append(sites, f.sites...)
		}
	}
	return sites, nil
}

// Sample draws up to count sites that do not overlap, in the order of their
// files. A site's chance depends on its ID alone, so that an edit elsewhere
// leaves most of a sample as it was.
func Sample(sites []Site, seed uint64, count int) []Site {
	rank := func(s Site) uint64 { return xxhash.Sum64String(fmt.Sprint(seed, s.ID)) }
	var sample []Site
	for _, s := range slices.SortedFunc(slices.Values(sites), func(a, b Site) int { return cmp.Compare(rank(a), rank(b)) }) {
		if len(sample) < count && !slices.ContainsFunc(sample, s.overlaps) {
			sample = append(sample, s)
		}
	}
	slices.SortFunc(sample, func(a, b Site) int { return cmp.Or(cmp.Compare(a.File, b.File), a.start-b.start) })
	return sample
}

func (s Site) overlaps(other Site) bool {
	return s.File == other.File && s.start < other.end && other.start < s.end
}

type finder struct {
	name, function string
	source         []byte
	positions      *token.FileSet
	repeats        map[string]int
	sites          []Site
}

func (f *finder) search(tree fs.FS) (err error) {
	if f.source, err = fs.ReadFile(tree, f.name); err != nil {
		return err
	}
	file, err := parser.ParseFile(f.positions, f.name, f.source, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil && !reports(function.Name.Name) {
			f.function = function.Name.Name
			ast.Inspect(function.Body, f.visit)
		}
	}
	return nil
}

func (f *finder) visit(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.ExprStmt:
		return acts(n)
	case *ast.IfStmt:
		if n.Else == nil && n.Init == nil && !slices.ContainsFunc(n.Body.List, acts) {
			return false
		}
		f.negate(n.Cond)
	case *ast.SwitchStmt:
		for _, clause := range n.Body.List {
			for _, condition := range clause.(*ast.CaseClause).List {
				if n.Tag == nil {
					f.negate(condition)
				}
			}
		}
	case *ast.BlockStmt:
		f.drop(n.List)
	case *ast.CaseClause:
		f.drop(n.Body)
	case *ast.BinaryExpr:
		if op := n.Op.String(); shifted(op) != "" {
			s := f.add(Shift, n)
			s.left, s.op, s.right = f.text(n.X), op, f.text(n.Y)
		}
	}
	return true
}

// shifted is the comparison that differs only where the operands are equal.
func shifted(op string) string {
	return map[string]string{"<": "<=", "<=": "<", ">": ">=", ">=": ">"}[op]
}

// acts is false of a statement that only reports: a probe, a trace or an assertion.
func acts(statement ast.Stmt) bool {
	var name string
	if s, ok := statement.(*ast.ExprStmt); ok {
		if call, ok := s.X.(*ast.CallExpr); ok {
			switch callee := call.Fun.(type) {
			case *ast.Ident:
				name = callee.Name
			case *ast.SelectorExpr:
				name = callee.Sel.Name
			}
		}
	}
	return !reports(name)
}

// reports goes by a function's name. That is assert.That, and Answered ends an observed read.
func reports(name string) bool {
	lower := strings.ToLower(name)
	return strings.HasPrefix(lower, "assert") || strings.HasPrefix(lower, "observe") ||
		slices.Contains([]string{"panic", "probe", "Probe", "ProbeStall", "Trace", "That", "Answered"}, name)
}

// negate leaves out plain checks for an error. They are many, and their mutants
// die at once, which would flatter the score.
func (f *finder) negate(condition ast.Expr) {
	if text := f.text(condition); text != "err != nil" && text != "err == nil" {
		f.add(Negate, condition)
	}
}

func (f *finder) drop(statements []ast.Stmt) {
	for _, statement := range statements {
		switch s := statement.(type) {
		case *ast.AssignStmt:
			if s.Tok != token.DEFINE {
				f.add(Drop, s)
			}
		case *ast.ExprStmt, *ast.IncDecStmt:
			if acts(s) {
				f.add(Drop, s)
			}
		}
	}
}

func (f *finder) offset(p token.Pos) int { return f.positions.Position(p).Offset }

func (f *finder) text(n ast.Node) string {
	return string(f.source[f.offset(n.Pos()):f.offset(n.End())])
}

func (f *finder) add(operator string, n ast.Node) *Site {
	code := strings.Join(strings.Fields(f.text(n)), " ")
	identity := strings.Join([]string{f.name, f.function, operator, code}, "\n")
	f.repeats[identity]++
	f.sites = append(f.sites, Site{
		ID:   fmt.Sprintf("%08x", uint32(xxhash.Sum64String(fmt.Sprint(identity, f.repeats[identity])))),
		File: f.name, Function: f.function, Line: f.positions.Position(n.Pos()).Line, Operator: operator, Code: code,
		start: f.offset(n.Pos()), end: f.offset(n.End()),
	})
	return &f.sites[len(f.sites)-1]
}
