package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/oncesim/oncesim/scenarios/campaign"
)

const barSteps = 1000

// progress is a bar on a terminal, and elsewhere a line now and then.
type progress struct {
	out      io.Writer
	bar      *progressbar.ProgressBar
	lastLine time.Time
	pause    time.Duration
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, lastLine: time.Now(), pause: 5 * time.Second}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(15),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	return p
}

func (p *progress) show(now campaign.Progress) {
	const longestPause = time.Minute
	text := fmt.Sprintf("%v runs=%d failed=%d findings=%d unhit=%d memory=%dMiB",
		now.Elapsed.Round(time.Second), now.Runs, now.FailedRuns, now.Findings, now.ProbesUnhit, now.MemoryMiB)
	if p.bar != nil {
		p.bar.Describe(text)
		// A full bar is never drawn again, but shrinking may go on.
		_ = p.bar.Set(min(int(now.Done*barSteps), barSteps-1))
	} else if time.Since(p.lastLine) >= p.pause {
		p.lastLine, p.pause = time.Now(), min(2*p.pause, longestPause)
		fmt.Fprintf(p.out, "%3.0f%% %s\n", 100*now.Done, text)
	}
}

func (p *progress) news(line string) {
	p.clear()
	fmt.Fprintln(p.out, line)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
