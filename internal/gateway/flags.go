package gateway

import (
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/alecthomas/kong"
)

const description = "An HTTP gateway that gives any client safe transactions on a message broker. " +
	"With no flags it serves on 127.0.0.1:8080, with an embedded broker that keeps messages in memory only.\n\n" +
	"A size is a number of bytes, or has a unit: 8KiB, 16MiB. A duration is 500ms, 30s, 5m, 7d or a number of seconds."

// flags is the command line. Each flag is also the variable STOMPGATE_<FLAG>.
type flags struct {
	Serve       struct{} `cmd:"" default:"1" help:"Serve the API. This is the default."`
	Healthcheck struct{} `cmd:"" help:"Exit with 0 if the gateway on --listen answers /healthz, else with 1."`
	Key         struct {
		Caller string `arg:"" help:"Who the key is for, as the rules file names it."`
	} `cmd:"" help:"Print a new API key for --auth token, and add its hash to --keys-file."`

	Listen      string           `default:"127.0.0.1:8080" help:"Address to serve HTTP on. Off loopback it needs --auth."`
	Auth        string           `enum:",none,broker,token,oidc" default:"" placeholder:"MODE" help:"How callers are authenticated: none, broker (HTTP Basic, as the broker's login), token or oidc."`
	GatewayName string           `placeholder:"NAME" help:"Tags the ids that this gateway issues, so that another can tell them from its own; with --advertise it is only for logs. Default: the host's name and the listen address."`
	Version     kong.VersionFlag `env:"-" help:"Print the version and exit."`

	brokerFlags    `group:"Broker"`
	ledgerFlags    `group:"Ledger"`
	accessFlags    `group:"Access"`
	tlsFlags       `group:"TLS"`
	timingFlags    `group:"Timing"`
	limitFlags     `group:"Limits"`
	diagnosisFlags `group:"Diagnosis"`
}

type brokerFlags struct {
	Broker              []string `sep:"none" placeholder:"URL" help:"amqp://user:password@host:5672/vhost for RabbitMQ, or stomp://user:password@host:61613/vhost; amqps:// or stomp+tls:// for TLS. Repeat it for failover; in the variable, put a space between URLs. Default: the embedded broker."`
	BrokerPasswordFile  string   `placeholder:"FILE" help:"File that holds the password of the user in --broker."`
	Dialect             string   `placeholder:"NAME" help:"standard, activemq, artemis, rabbitmq or cautious. Default: chosen by what the broker calls itself."`
	StompVersion        string   `placeholder:"VERSION" help:"Pin STOMP 1.1 or 1.2. Default: the highest that is safe."`
	QueueType           string   `placeholder:"TYPE" help:"classic or quorum, for the queues that the gateway creates on RabbitMQ. Default: the broker's own."`
	AssumeQueuesExist   bool     `help:"On RabbitMQ over STOMP, send to a queue that the login may neither read nor declare. A send to a missing queue is then confirmed and dropped."`
	NoCreateQueues      bool     `help:"Answer 404 for a missing queue, but for a .dlq, where the broker can tell. Default: create it."`
	BrokerDeadLetters   []string `placeholder:"PATTERN" help:"RabbitMQ queues, with * for any text, whose rejected messages go to their own dead-letter exchange and not to a .dlq. A queue that has none discards them."`
	BrokerDeliveryLimit int      `default:"20" help:"How often the broker lets a message come back before it drops it, as RabbitMQ 4 does on quorum queues. At three quarters of it, a message is renewed."`
	MaxGroupBytes       size     `default:"48KiB" help:"Sends of several clients that share one commit on ActiveMQ, each counted with 1 KiB extra. Keep it under a quarter of any queue's memoryLimit."`
	EmbeddedListen      string   `placeholder:"ADDRESS" help:"Let ordinary STOMP clients reach the embedded broker, with any login, at this address."`
	EmbeddedMaxBytes    size     `default:"256MiB" help:"Bytes of messages that the embedded broker keeps."`
}

type ledgerFlags struct {
	Ledger           *string  `placeholder:"FILE-OR-URL" help:"Commit exactly once, with a durable record in this file, or at postgres://user:password@host:5432/database for several gateways."`
	UniqueMessageIDs []string `name:"unique-message-ids" placeholder:"PATTERN" help:"Queues, with * for any text, whose other senders give each message an id of its own. A second message with the id and body of an acked one is dropped."`
	RepeatWindow     duration `default:"7d" help:"How long the ledger remembers that a message was committed."`
	MaxOutboxBytes   size     `default:"2GiB" help:"Sends that wait in the ledger: half for the delayed, half for the pending."`
	RecoveryLogin    string   `placeholder:"FILE" help:"With --auth broker, a file with the user:password under which pending and delayed sends go. Default: they wait for their caller."`
	Advertise        *string  `placeholder:"URL" help:"Where other gateways reach this one, such as http://10.0.0.11:8080. Those that share a PostgreSQL ledger then serve each other's requests."`
	LedgerSameBroker bool     `help:"The ledger's broker is this one, though it had another address or virtual host."`
}

type accessFlags struct {
	KeysFile        string         `placeholder:"FILE" help:"Hashes of the API keys, for --auth token. Read again on SIGHUP."`
	RulesFile       string         `placeholder:"FILE" help:"What each caller may send to and receive from, for --auth token and oidc. Read again on SIGHUP."`
	OIDCIssuer      string         `name:"oidc-issuer" placeholder:"URL" help:"The OpenID provider, exactly as in its tokens' iss."`
	OIDCAudience    string         `name:"oidc-audience" placeholder:"NAME" help:"What a token's aud must include."`
	OIDCJWKS        string         `name:"oidc-jwks" placeholder:"FILE-OR-URL" help:"The issuer's JSON Web Key Set. Default: found by discovery."`
	OIDCCAFile      string         `name:"oidc-ca-file" placeholder:"FILE" help:"CAs to trust for the issuer. Default: the system's."`
	LoginTTL        duration       `name:"login-ttl" default:"30s" help:"With --auth broker, how long a login is trusted before the broker is asked again."`
	MaxFailedLogins int            `default:"10" help:"Failed logins a minute from one address, before a 429."`
	TrustedProxy    []addressRange `placeholder:"CIDR" help:"Proxies whose X-Forwarded-For names the address that a failed login counts against."`
	CORSOrigin      []string       `name:"cors-origin" placeholder:"ORIGIN" help:"Web pages that may call the API, such as https://app.example.com, or * for all."`
	AllowedHost     []string       `placeholder:"HOST" help:"Host names to answer to, besides localhost and the gateway's own address. Default: no others with no auth on loopback, else any."`
}

type tlsFlags struct {
	TLSCertFile      string `name:"tls-cert-file" placeholder:"FILE" help:"Serve HTTPS with this PEM certificate chain. A renewed one is picked up."`
	TLSKeyFile       string `name:"tls-key-file" placeholder:"FILE" help:"The key of --tls-cert-file."`
	BrokerCAFile     string `name:"broker-ca-file" placeholder:"FILE" help:"CAs to trust for an amqps:// or stomp+tls:// broker. Default: the system's."`
	BrokerCertFile   string `placeholder:"FILE" help:"Client certificate to show the broker. A renewed one is picked up."`
	BrokerKeyFile    string `placeholder:"FILE" help:"The key of --broker-cert-file."`
	BrokerSkipVerify bool   `help:"Accept any certificate from the broker. For trials only."`
}

type timingFlags struct {
	HeartBeat     duration `default:"10s" help:"Interval of heart-beats with the broker; 0 waits for none."`
	CommitTimeout duration `default:"30s" help:"How long a commit waits for the broker."`
	IdleTime      duration `default:"1s" help:"How long a message that nobody leases is held before it goes back to the broker; twice that where only closing the connection gives it back."`
	Retention     duration `default:"15m" help:"How long outcomes and settled deliveries are remembered."`
	ClientTimeout duration `default:"20s" help:"How long a client has to send a request's head, and to send or take each 256 KiB of a body."`
	ShutdownGrace duration `default:"5s" help:"How long leases, transactions and requests get to finish after SIGTERM."`
}

type limitFlags struct {
	MaxAttempts        int      `default:"10" help:"Attempts before a message is dead-lettered."`
	MaxBodyBytes       size     `default:"1MiB" help:"Body of a message sent. A larger one from the broker is still delivered."`
	MaxHeaders         int      `default:"64" help:"Headers of a message."`
	MaxHeaderBytes     size     `default:"8KiB" help:"One header of a message."`
	MaxOperations      int      `default:"1000" help:"Operations in a transaction."`
	MaxReceive         int      `default:"500" help:"The max of a receive or a stream."`
	MaxRequestBytes    size     `default:"16MiB" help:"A request, a transaction, or the messages in a receive's answer."`
	MaxWait            duration `default:"60s" help:"The wait of a receive."`
	MaxLease           duration `default:"15m" help:"A nack's delay, a transaction's timeout, or a lease with its extensions."`
	MaxTransactions    int      `default:"10000" help:"Open transactions."`
	MaxKeyedOutcomes   int      `default:"1000000" help:"Outcomes kept in memory under a client's id or Idempotency-Key."`
	MaxKeyedBytes      size     `default:"512MiB" help:"Memory for those outcomes."`
	MaxHistoryBytes    size     `default:"32MiB" help:"Memory for other outcomes and settled deliveries. The oldest are dropped."`
	MaxConnections     int      `default:"1000" help:"Connections to the broker. A tenth, and at least two, are kept for sends."`
	MaxHeldBytes       size     `default:"256MiB" help:"Message bytes held in all: half for those received, half for those on their way to the broker."`
	MaxWaiting         int      `default:"10000" help:"Receives and streams that are waiting for a message."`
	MaxHTTPConnections int      `name:"max-http-connections" default:"20000" help:"Open HTTP connections."`
	CallerShare        int      `placeholder:"PERCENT" help:"Share of each shared limit that one caller may use. Default: 100 with no auth, else 50."`
}

type diagnosisFlags struct {
	LogLevel     string  `enum:"debug,info,warn,error" default:"info" help:"debug, info, warn or error."`
	LogFormat    string  `enum:"text,json" default:"text" help:"text or json. The log goes to standard error."`
	PprofListen  string  `placeholder:"ADDRESS" help:"Serve Go's profiles under /debug/pprof/ at this loopback address."`
	OTLPEndpoint string  `name:"otlp-endpoint" placeholder:"URL" help:"Send traces to this OTLP/HTTP collector, such as http://localhost:4318."`
	TraceSample  float64 `default:"1" help:"Share of requests with no traceparent that are traced, from 0 to 1."`
}

// errAnswered means that the command line asked only for help or the version, which has been printed.
var errAnswered = errors.New("answered")

// loginInURL finds a password in an argument that the parser quotes back.
var loginInURL = regexp.MustCompile(`://.*@`)

// parseFlags returns the flags and the command's name.
func parseFlags(args []string, stdout, stderr io.Writer) (*flags, string, error) {
	var f flags
	answered := false
	parser, err := kong.New(&f,
		kong.Name("stompgate"), kong.Description(description), kong.DefaultEnvars("STOMPGATE"),
		kong.Vars{"version": versionLine()},
		kong.Writers(stdout, stderr), kong.Exit(func(int) { answered = true }),
	)
	if err != nil {
		return nil, "", err
	}
	parsed, err := parser.Parse(args)
	switch {
	case answered:
		return nil, "", errAnswered
	case err != nil:
		return nil, "", fmt.Errorf("%s (see --help)", loginInURL.ReplaceAllString(err.Error(), "://...@"))
	}
	return &f, parsed.Command(), nil
}
