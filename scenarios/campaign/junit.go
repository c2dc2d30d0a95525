package campaign

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker/plural"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Time     float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string       `xml:"classname,attr"`
	Name    string       `xml:"name,attr"`
	Time    float64      `xml:"time,attr"`
	Failure *junitDetail `xml:"failure"`
	Error   *junitDetail `xml:"error"`
	Output  string       `xml:"system-out,omitempty"`
}

type junitDetail struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// writeJUnit makes a test of each scenario, each finding, and the campaign's
// being complete. What could not be judged is an error, not a failure.
func (r *summary) writeJUnit(w io.Writer) error {
	suite := junitSuite{Name: "oncesim", Time: r.CPUSeconds}
	for _, f := range r.Findings {
		suite.Cases = append(suite.Cases, junitCase{Class: "oncesim.findings", Name: f.Signature, Failure: &junitDetail{
			Message: f.Summary, Type: f.Kind,
			Text: fmt.Sprintf("%s\n%s  replay: %s\n\n%s", f.occurrence(), f.Explanation, r.replay(f), f.ScriptText),
		}})
	}
	for _, s := range r.Scenarios {
		c := junitCase{Class: "oncesim.scenarios", Name: s.Name, Time: s.CPUSeconds, Output: plural.Of(s.Runs, "run")}
		if s.FailedRuns > 0 {
			c.Failure = &junitDetail{Message: fmt.Sprintf("%d of %s failed", s.FailedRuns, c.Output), Type: "violation"}
		} else if s.UndecidedRuns > 0 {
			c.Error = &junitDetail{Message: fmt.Sprintf("%d of %s got no verdict", s.UndecidedRuns, c.Output), Type: "undecided"}
		}
		suite.Cases = append(suite.Cases, c)
	}
	whole := junitCase{Class: "oncesim.campaign", Name: "complete", Output: strings.Join(slices.Concat(r.facts(), r.gaps()), "\n")}
	if !r.Finished || len(r.Problems) > 0 {
		whole.Error = &junitDetail{Message: r.headline(), Type: "incomplete", Text: strings.Join(r.Problems, "\n")}
	}
	suite.Cases = append(suite.Cases, whole)
	for _, c := range suite.Cases {
		suite.Tests++
		if c.Failure != nil {
			suite.Failures++
		} else if c.Error != nil {
			suite.Errors++
		}
	}
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}
