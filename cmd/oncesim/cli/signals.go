package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// untilInterrupted ends at Ctrl-C, at SIGTERM, or at one of the other signals.
func untilInterrupted(cmd *cobra.Command, others ...os.Signal) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), append(others, os.Interrupt, syscall.SIGTERM)...)
}

// endAtSecondSignal lets a signal end the process once ctx has been interrupted. It waits a moment
// first, since timeout(1) sends its one signal twice: to the process, and to its group.
func endAtSecondSignal(ctx context.Context, stop context.CancelFunc) {
	const echo = 500 * time.Millisecond
	context.AfterFunc(ctx, func() { time.AfterFunc(echo, stop) })
}

// untilAbandoned is untilInterrupted for a command that has damage to undo. A
// hangup interrupts it too, unless nohup has turned that off, and neither that nor
// a closed pipe ever ends the process. A second Ctrl-C does.
func untilAbandoned(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	var hangup []os.Signal
	if !signal.Ignored(syscall.SIGHUP) {
		hangup = append(hangup, syscall.SIGHUP)
	}
	// Not signal.Ignore, which the commands that this one starts would inherit.
	unheeded := make(chan os.Signal, 1)
	signal.Notify(unheeded, append(hangup, syscall.SIGPIPE)...)
	ctx, stop := untilInterrupted(cmd, hangup...)
	endAtSecondSignal(ctx, stop)
	return ctx, func() {
		stop()
		signal.Stop(unheeded)
	}
}
