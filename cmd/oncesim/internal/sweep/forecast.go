package sweep

import "sync"

// A Forecast guesses from a sweep's runs so far whether the next one will be saved. The zero value is ready to use,
// and goroutines may share it.
//
// A report needs the run's timeline. To keep that costs a fraction of the run, and to get it afterwards costs
// a whole second run. The report is the same either way, so a wrong guess loses only time.
type Forecast struct {
	mu          sync.Mutex
	runs, saved int
}

// timelinesPerRun is how many timelines can be kept for the cost of one run.
const timelinesPerRun = 5

// Add counts a run.
func (f *Forecast) Add(saved bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs++
	if saved {
		f.saved++
	}
}

// TimelinePays reports whether the next run should keep its timeline. The first one does, as it is often the only one.
func (f *Forecast) TimelinePays() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.saved*timelinesPerRun >= f.runs
}
