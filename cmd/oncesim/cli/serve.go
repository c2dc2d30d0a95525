package cli

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/broker/serve"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/secrets"
)

type serveFlags struct {
	serve.Options
	usersFile, secretFile string
	topicDefaults         []string
	logFormat, logLevel   string
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the simulated broker for real, on TCP and files",
		Long: `serve runs a Kafka-protocol cluster: every node in this process, or one with --node.
It prints a line that starts with "ready" once it serves, logs to standard error,
and stops cleanly on SIGTERM or Ctrl-C.`,
		Example: `  oncesim serve --dir data                        three nodes on 127.0.0.1:9092 to 9094
  oncesim serve --dir data-2 --node 2             only the second of them
  oncesim serve --users users.txt --acls --super-user admin`,
		Args:              noArguments("--dir data"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Dir, "dir", "oncesim-data", "the data `folder`")
	flags.IntVar(&f.Nodes, "nodes", 3, "the size of the cluster")
	flags.IntVar(&f.Node, "node", 0, "run only the node with this `id`, from 1")
	flags.StringVar(&f.Listen, "listen", "127.0.0.1:9092", "node 1's `host:port`; the others take the next ports")
	flags.StringSliceVar(&f.Advertise, "advertise", nil, "where clients and peers reach each node, as `host:port,...`")

	flags.StringVar(&f.usersFile, "users", "", "require SASL, with this `file` of NAME=PASSWORD lines (or $"+secrets.UsersVariable+")")
	flags.BoolVar(&f.Broker.EnforceACLs, "acls", false, "deny whatever no ACL allows")
	flags.StringArrayVar(&f.Broker.SuperUsers, "super-user", nil, "a `user` that bypasses ACLs (repeatable)")
	flags.BoolVar(&f.Broker.GroupWriteGrantsRead, "group-write-grants-read", false,
		"let an ACL that allows Write on a group allow Read too, unlike Kafka")
	flags.StringVar(&f.secretFile, "cluster-secret-file", "", "the `file` with the secret that nodes share (or $"+secrets.SecretVariable+")")
	flags.BoolVar(&f.AllowUnauthenticated, "allow-unauthenticated", false, "listen beyond loopback even without users")
	flags.StringVar(&f.CertFile, "tls-cert", "", "require TLS, with the certificate chain in this PEM `file`")
	flags.StringVar(&f.KeyFile, "tls-key", "", "the PEM `file` with the certificate's key")
	flags.StringVar(&f.CAFile, "tls-ca", "", "the PEM `file` of the authorities that sign the nodes' certificates")

	flags.StringArrayVar(&f.topicDefaults, "topic-default", nil, "the default of a topic config, as `name=value` (repeatable)")
	addBrokerFlags(flags, &f.Broker)
	flags.BoolVar(&f.StopOnDamage, "stop-on-damage", false, "fail on finding damaged data, in place of repairing it")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	offer(cmd, "log-format", "text", "json")
	offer(cmd, "log-level", "debug", "info", "warn", "error")
	return cmd
}

func addBrokerFlags(flags *pflag.FlagSet, c *broker.Config) {
	const day = 24 * time.Hour
	flags.IntVar(&c.TransactionVersion, "transaction-version", 2, "the highest transaction version offered, 1 or 2")
	flags.BoolVar(&c.AutoCreateTopics, "auto-create-topics", false, "create a topic of one partition when a client asks for it")
	flags.Int32Var(&c.InternalPartitions, "internal-partitions", 4, "partitions of each internal topic, fixed at the first start")
	flags.IntVar(&c.MaxFrameBytes, "max-frame-bytes", 16<<20, "the largest request")
	flags.IntVar(&c.MaxDecompressedBytes, "max-decompressed-bytes", 64<<20, "the largest record batch, once decompressed")
	flags.IntVar(&c.MaxConnections, "max-connections", 4096, "client connections to each node")
	flags.IntVar(&c.MemoryBytes, "memory-bytes", 96<<20, "each node's budget for large requests and unsent responses")
	flags.DurationVar(&c.Tick, "tick", 100*time.Millisecond, "the period of heartbeats between nodes")
	flags.IntVar(&c.ElectionTicks, "election-ticks", 10, "ticks of silence after which a node counts as dead")
	flags.IntVar(&c.CheckpointBytes, "checkpoint-bytes", 16<<20, "how much write-ahead log triggers a checkpoint")
	flags.DurationVar(&c.CleanupInterval, "cleanup-interval", 15*time.Second, "the period of compaction, retention and expiry")
	flags.DurationVar(&c.ProducerExpiry, "producer-expiry", day, "how long a partition remembers an idle producer")
	flags.DurationVar(&c.TransactionalIDExpiry, "transactional-id-expiry", 7*day, "how long an idle transactional id is kept")
	flags.DurationVar(&c.MinSessionTimeout, "min-session-timeout", 6*time.Second, "the least that a group member may ask for")
	flags.DurationVar(&c.InitialRebalanceDelay, "initial-rebalance-delay", 3*time.Second, "how long an empty group waits for more members")
	flags.DurationVar(&c.GroupSessionTimeout, "group-session-timeout", 45*time.Second,
		"how long a member of a consumer or Streams group may be silent")
	flags.DurationVar(&c.GroupHeartbeatInterval, "group-heartbeat-interval", 5*time.Second,
		"how often such a member sends a heartbeat")
	flags.IntVar(&c.StandbyReplicas, "standby-replicas", 0, "standbys of each task with state in a Streams group")
	flags.DurationVar(&c.OffsetsRetention, "offsets-retention", 7*day, "how long offsets that no member uses are kept")
	flags.BoolVar(&c.UnsafeNoSync, "unsafe-no-sync", false, "acknowledge writes before they are synced")
}

func (f *serveFlags) run(cmd *cobra.Command) (err error) {
	if len(f.Advertise) > 0 && !cmd.Flags().Changed("listen") {
		f.Listen = ""
	}
	if err := requirePositive(cmd.Flags()); err != nil {
		return err
	}
	if f.Logger, err = newServeLogger(cmd.ErrOrStderr(), f.logFormat, f.logLevel); err != nil {
		return err
	}
	if f.Broker.Users, err = secrets.LoadUsers(f.usersFile); err != nil {
		return err
	}
	if f.Broker.ClusterSecret, err = secrets.LoadSecret(f.secretFile, secrets.SecretVariable); err != nil {
		return err
	}
	f.Broker.TopicDefaults = map[string]string{}
	for _, pair := range f.topicDefaults {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--topic-default is %q, expected NAME=VALUE", pair)
		}
		f.Broker.TopicDefaults[strings.TrimSpace(name)] = value
	}

	ctx, stop := untilInterrupted(cmd)
	defer stop()
	endAtSecondSignal(ctx, stop)
	return serve.Run(ctx, f.Options, func(addresses []string) {
		fmt.Fprintln(cmd.OutOrStdout(), "ready", strings.Join(addresses, ","))
	})
}

// requirePositive refuses a zero, which broker.Config would take for the default.
func requirePositive(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		kind, value := flag.Value.Type(), flag.Value.String()
		numeric := strings.HasPrefix(kind, "int") || kind == "duration"
		zero := (value == "0" || value == "0s") && flag.Name != "standby-replicas"
		if numeric && (zero || strings.HasPrefix(value, "-")) {
			err = fmt.Errorf("--%s is %s, expected more than 0", flag.Name, value)
		}
	})
	return err
}

func newServeLogger(w io.Writer, format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("--log-level is %q, expected debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(format) {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format is %q, expected text or json", format)
}
