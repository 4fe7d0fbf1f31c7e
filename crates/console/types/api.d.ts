// The fields of the HTTP API that the console reads. `/api/openapi.json` has them all.
declare namespace Api {
  type Table = Record<string, unknown>;

  interface Problem {
    error: string;
    reason: string;
  }

  interface Page<Item> {
    items: Item[];
    page: number;
    page_count: number;
    filtered_count: number;
    total_count: number;
  }

  interface Details {
    rate: number;
    samples?: { sample: number; timestamp: number }[];
  }

  /** Each figure beside its `_details`. */
  type Figures<Name extends string> = Record<Name, number> & Record<`${Name}_details`, Details>;
  type Lengths = Figures<"messages" | "messages_ready" | "messages_unacknowledged" | "messages_waiting">;
  type Stats = Figures<"publish" | "deliver_get" | "ack" | "redeliver"> &
    Partial<Figures<"confirm" | "drop_unroutable" | "return_unroutable">>;

  interface Login {
    name: string;
    tags: string[];
    csrf_token: string;
    expires_in_ms: number | null;
  }

  interface SignOnOffer {
    id: string;
    label: string | null;
  }

  interface LoginMethods {
    oauth_disable_basic_auth: boolean;
    oauth_resource_servers: Record<string, SignOnOffer>;
  }

  interface Overview {
    cluster_name: string;
    product_version: string;
    rabbitmq_version: string;
    default_queue_type: string;
    is_op_policy_updating_enabled: boolean;
    object_totals: Record<"connections" | "channels" | "consumers" | "exchanges" | "queues", number>;
    queue_totals: Lengths;
    messages_in_streams: number;
    message_stats: Stats;
    listeners: { node: string; protocol: string; ip_address: string; port: number }[];
  }

  interface Node
    extends
      Figures<"mem_used" | "fd_used" | "disk_free">,
      Figures<"connection_created" | "connection_closed" | "channel_created" | "channel_closed">,
      Figures<"queue_created" | "queue_deleted"> {
    name: string;
    running: boolean;
    uptime: number;
    os_pid: string;
    processors: number;
    db_dir: string;
    mem_limit: number;
    mem_alarm: boolean;
    disk_free_limit: number;
    disk_free_alarm: boolean;
    fd_total: number;
    io_write_bytes: number;
    io_sync_count: number;
    io_sync_avg_time: number;
  }

  type NodeResources = Pick<Node, "mem_used" | "mem_limit" | "disk_free" | "disk_free_limit" | "fd_total"> & {
    fd_used?: number;
  };

  /** One that does not lead. It has its figures only while it is running. */
  type OtherNode = NodeResources & Pick<Node, "name" | "running" | "uptime" | "os_pid" | "processors">;

  interface LeaderChange {
    previous: string;
    at: string;
  }

  interface Member {
    name: string;
    address: string;
    role: "leader" | "follower" | "candidate" | "learner" | "outsider";
    running: boolean;
    drained: boolean;
    fault: string | null;
    silent_ms: number | null;
    lag_entries: number | null;
    lag_bytes: number | null;
    product_version: string | null;
    alarms: string[];
  }

  interface Cluster {
    leader: string | null;
    leader_change: LeaderChange | null;
    spare_voters: number;
    nodes: Member[];
  }

  interface Connection extends Figures<"recv_oct" | "send_oct"> {
    protocol: string;
    client_id?: string;
    messages_unacknowledged: number;
    subscriptions?: number;
    name: string;
    user_provided_name?: string;
    vhost: string;
    user: string;
    state: string;
    ssl: boolean;
    ssl_protocol: string | null;
    ssl_cipher: string | null;
    peer_cert_subject: string | null;
    auth_mechanism: string;
    channels: number;
    channel_max: number;
    frame_max: number;
    timeout: number;
    connected_at: number;
    client_properties: Table;
  }

  interface MqttSession {
    client_id: string;
    vhost: string;
    user: string;
    connected: boolean;
    connection_details: { name: string } | null;
    disconnected_at: number | null;
    expiry_seconds: number | null;
    subscriptions: { filter: string; qos: number }[];
    queues: string[];
  }

  interface Amqp10Session {
    name: string;
    channel_number: number;
    outgoing_links: { queue_name: string; credit: number }[];
  }

  interface Channel {
    name: string;
    vhost: string;
    user: string;
    user_provided_name?: string;
    state: string;
    confirm: boolean;
    transactional: boolean;
    prefetch_count: number;
    global_prefetch_count: number;
    consumer_count: number;
    messages_unacknowledged: number;
    messages_unconfirmed: number;
    messages_uncommitted: number;
    connection_details: { name: string };
    message_stats: Stats;
    consumer_details: Consumer[];
  }

  interface Consumer {
    consumer_tag: string;
    queue: Named;
    channel_details: { name: string; connection_name: string; user: string; user_provided_name?: string };
    ack_required: boolean;
    active: boolean;
    prefetch_count: number;
    messages_unacknowledged: number;
    consumer_timeout: number;
    stream?: { name: string | null } & Partial<Lag>;
  }

  interface Named {
    vhost: string;
    name: string;
  }

  interface Exchange extends Named {
    type: string;
    durable: boolean;
    auto_delete: boolean;
    internal: boolean;
    arguments: Table;
    policy?: string;
    message_stats: Figures<"publish_in" | "publish_out">;
    unroutable: { count: number; latest: { routing_key: string; at: string }[] };
    messages_delayed?: number;
  }

  interface Queue extends Named, Lengths {
    type: string;
    durable: boolean;
    auto_delete: boolean;
    exclusive: boolean;
    paused: boolean;
    owner_pid_details?: { name: string } | null;
    arguments: Table;
    overrides?: Table;
    policy: string | null;
    operator_policy: string | null;
    effective_policy_definition: Table;
    message_bytes: number;
    messages_blocked: number;
    groups: number | null;
    next_retry_at: string | null;
    ledger_kept_since: string | null;
    oldest_ready_age_ms: number | null;
    oldest_unacknowledged_age_ms: number | null;
    consumers: number;
    consumer_capacity: number;
    message_stats: Stats;
    guarantee_stats: Record<string, number>;
    consumer_details: Consumer[];
    priority_levels: { priority: number; ready: number; waiting: number; unacked: number }[];
    dead_letter_queues: string[];
    holds_dead_letters: boolean;
    stream?: Stream;
  }

  interface Stream {
    first_offset: number | null;
    last_offset: number | null;
    first_at: string | null;
    last_at: string | null;
    bytes: number;
    max_bytes: number | null;
    max_age_ms: number | null;
  }

  interface Lag {
    next_offset: number;
    lag: number;
    behind_since: string | null;
    missed: number;
  }

  interface StoredOffset extends Lag {
    name: string;
    consumers: number;
  }

  /** One without a connection is a stored offset. */
  interface StreamReader {
    name: string | null;
    connection: string | null;
    user_provided_name: string | null;
  }

  interface StreamMessage extends Content {
    offset: number;
    published_at: string;
    conversion_error?: string;
  }

  interface StreamPage {
    messages: StreamMessage[];
    next_offset: number;
    has_more: boolean;
  }

  type Features = Partial<
    Pick<
      Queue,
      "durable" | "auto_delete" | "exclusive" | "arguments" | "overrides" | "effective_policy_definition" | "stream"
    > &
      Pick<Exchange, "internal">
  >;

  interface Binding {
    vhost: string;
    source: string;
    destination: string;
    destination_type: Kind;
    routing_key: string;
    arguments: Table;
    properties_key: string;
  }

  type Kind = "queue" | "exchange";
  type State = "ready" | "unacked" | "waiting";

  /** As `get` gives it. */
  interface Content {
    exchange: string;
    routing_key: string;
    properties: { headers?: Table; message_id?: string; priority?: number } & Table;
    payload: string;
    payload_bytes: number;
    payload_encoding: "string" | "base64";
    /** Absent in a stream. */
    redelivered?: boolean;
  }

  interface Message extends Content {
    cursor: string;
    /** The property, or the header that the queue's ledger takes for it. */
    message_id: string | null;
    state: State;
    priority: number;
    published_at: string;
    delivery_count: number;
    attempts_before_death?: number;
    finished_late?: true;
    undelivered?: Undelivered;
    blocked: boolean;
    due_at?: string;
    holder?: { connection: string; channel: number; consumer_tag: string | null; since: string };
  }

  /** It has either `exchange` or `queues`. */
  interface Undelivered {
    reason: string;
    exchange?: string;
    queues?: string[];
  }

  /** The answer to a publish. */
  interface Routing {
    routed: boolean;
    duplicate?: true;
    undelivered?: true;
  }

  interface MessagePage {
    messages: Message[];
    next: string | null;
  }

  /** Which messages a repair or an export is for. */
  interface Choice {
    all?: true;
    cursors?: string[];
    ids?: string[];
    headers?: Table;
    reason?: string;
    older_than?: string;
    newer_than?: string;
    state?: string;
    limit?: number;
  }

  interface Target {
    queue?: string;
    exchange?: string;
    routing_key?: string;
    vhost?: string;
  }

  interface RepairOutcome {
    messages: number;
    duplicates: number;
    skipped: number;
    by_queue: Record<string, number>;
    skipped_reasons: Record<string, number>;
    not_found: string[];
    warnings: string[];
    stopped: string | null;
    examined: number;
    total: number;
    unacked: number;
    as_of: string;
    /** Of the messages that a dry run has counted, unless they are too many. */
    cursors: string[] | null;
    /** Of the first of them. */
    ids: string[];
  }

  interface Repair extends RepairOutcome, Place {
    id: string;
    action: "replay" | "move" | "copy" | "delete" | "edit";
    vhost: string;
    to: Target | null;
    user: string;
    began_at: string;
    ended_at: string | null;
  }

  interface AuditEntry {
    id: string;
    time: string;
    user: string;
    via: string;
    address: string | null;
    forwarded_for: string | null;
    action: string;
    vhost: string | null;
    name: string;
    messages: number | null;
    before: Table | null;
    after: Table | null;
    details: Table;
  }

  interface AuditPage {
    entries: AuditEntry[];
    next: string | null;
    trail: { enabled: boolean; retention_days: number; max_bytes: number; dropped: number };
  }

  interface Search {
    found: (Message & {
      queue: string | null;
      delayed_in: string | null;
      matched: "message_id" | "correlation_id" | "header";
      matched_header: string | null;
    })[];
    searched: number;
    unfinished: string[];
    unfinished_count: number;
  }

  interface TraceEvent {
    at: string;
    queue: string;
    event: string;
    attempt?: number;
    consumer?: string;
    connection?: string;
    user?: string;
    exchange?: string;
    routing_key?: string;
    cause?: string;
    retry_at?: string;
    replayed?: boolean;
    copy?: true;
    late?: true;
    body_differs?: true;
    set_aside_in?: string;
    arrived_by?: "dead_letter" | "replay" | "move" | "copy" | "edit";
    from?: string;
    dead_letter_queues?: string[];
  }

  interface ReconciledId {
    id: string;
    line: number | null;
    outcome: string | null;
  }

  type Difference = "pending" | "dead" | "missing" | "unexpected";
  type ReconciledIds = { count: number; ids: ReconciledId[] };
  type Reconciliation = { done: number; done_ids: ReconciledId[]; notes: string[] } & Record<Difference, ReconciledIds>;

  interface Client {
    connection: string;
    channel: string;
    user_provided_name: string | null;
    consumer_tag: string | null;
  }

  type Severity = "critical" | "warning" | "notice";
  type Finding = Named & { severity: Severity; exclusive?: true } & (
      | { kind: "alarm"; resource: "memory" | "disk" }
      | { kind: "revocation_list_expired"; list: string }
      | { kind: "descriptors"; used: number; limit: number }
      | { kind: "node_down"; cause: string; spare_voters: number }
      | ({ kind: "leader_changed" } & LeaderChange)
      | { kind: "not_acking"; clients: number; held: number; held_ms: number; client: Client }
      | { kind: "unroutable"; count: number; routing_keys: string[]; latest_at: string }
      | { kind: "full"; messages: number }
      | { kind: "dead_letters_dropped"; count: number }
      | ({ kind: "link_down"; down_ms: number } & TroubledLink)
      | ({ kind: "link_blocked"; messages: number } & TroubledLink)
      | { kind: "downstream_away"; ready: number; arrived: number }
      | { kind: "paused"; messages: number }
      | { kind: "held_by_migration"; messages: number }
      | { kind: "no_consumer"; ready: number; arrived: number }
      | { kind: "prefetch_full"; ready: number; consumers: number; held: number; stalled_ms: number; client: Client }
      | { kind: "near_timeout"; count: number; time_left_ms: number; client: Client }
      | { kind: "failing"; failures: number; state: State; message_id: string | null }
      | { kind: "redelivering"; count: number }
      | {
          kind: "blocked_group";
          blocked: number;
          group: string | null;
          message_id: string | null;
          client: Client | null;
        }
      | { kind: "falling_behind"; ready: number; arrived: number; settled: number }
      | { kind: "near_retention"; readers: number; reader: StreamReader; lag: number; time_left_ms: number }
      | { kind: "overtaken"; readers: number; reader: StreamReader; missed: number }
      | { kind: "dead_letters"; ready: number; arrived: number }
      | { kind: "undelivered"; messages: number; bytes: number; dropped: number }
      | { kind: "missing_ids"; without_key: number; without_id: number }
      | { kind: "misspelt_argument"; of: Kind; argument: string; suggestion: string }
    );

  type Source = "override" | "argument" | "operator_policy" | "policy" | "default";

  interface Setting {
    key: string;
    value: unknown;
    source: Source | null;
    asked: { source: Source; value: unknown }[];
  }

  interface FullTarget {
    name: string;
    dead_letters: number;
    dead_letters_without_room: number;
    messages_at_risk: number;
  }

  interface Losses {
    messages_at_risk: number;
    expiring_count: number;
    full_targets: FullTarget[];
  }

  interface Consequences extends Losses {
    changes: { key: string; before: unknown; after: unknown }[];
  }

  interface Affected extends Pick<Consequences, "changes" | "messages_at_risk">, Place {
    policy_before: string | null;
    policy_after: string | null;
  }

  interface PolicyPreview extends Losses {
    affected: Affected[];
    affected_count: number;
    reached_count: number;
    losing_count: number;
  }

  interface Policy extends Named {
    pattern: string;
    "apply-to": string;
    priority: number;
    definition: Table;
  }

  type Place = { kind: Kind; name: string };

  interface RoutingNode extends Place {
    type: string | null;
    messages: number | null;
    consumers: number | null;
    rate_in: number;
    rate_out: number;
    rate_dead: number;
  }

  interface RoutingLink {
    from: Place;
    to: Place;
    path: "binding" | "alternate" | "dead_letter";
    keys: string[];
    key_count: number;
  }

  interface RoutingMap {
    nodes: RoutingNode[];
    links: RoutingLink[];
    nodes_left_out: number;
  }

  interface Route {
    queues: string[];
    steps: { from: Place; to: Place; keys: string[] }[];
    delayed_in: string[];
    queues_after_delay: string[];
    steps_after_delay: Route["steps"];
    internal: boolean;
    random: boolean;
  }

  interface User {
    name: string;
    tags: string[];
    password_hash: string;
  }

  interface Vhost extends Lengths {
    name: string;
    description: string;
    tags: string[];
    default_queue_type: string;
    protected_from_deletion: boolean;
    own_permission?: Permission;
    messages_in_all: number;
    message_stats: Stats;
  }

  interface Permission {
    user: string;
    vhost: string;
    /** Only a topic permission has it, and that has no `configure`. */
    exchange?: string;
    configure?: string;
    write: string;
    read: string;
  }

  interface Webhook extends Named {
    value: { queue: string; url: string };
    status: {
      state: "waiting_for_queue" | "standing_by" | "paused" | "retrying" | "running";
      delivered: number;
      not_delivered: number;
      last_error: string | null;
      waiting: number;
    };
  }

  type LinkState = "starting" | "running" | "blocked" | "terminated";

  interface LinkFigures {
    forwarded: number;
    pending: number;
    backlog: number | null;
  }

  interface Shovel extends Named, LinkFigures {
    state: LinkState;
    reason?: string;
    src_uri: string;
    src_queue?: string;
    src_exchange?: string;
    dest_uri: string;
    dest_queue?: string;
    dest_exchange?: string;
  }

  interface FederationLink extends LinkFigures {
    id: string;
    vhost: string;
    node: string;
    upstream: string;
    uri: string;
    status: "starting" | "running" | "error";
    is_blocked: boolean;
    error?: string;
    exchange?: string;
    upstream_exchange?: string;
    queue?: string;
    upstream_queue?: string;
  }

  interface TroubledLink {
    link: "shovel" | Kind;
    id: string;
    upstream: string | null;
    reason: string;
  }

  interface OpenApi {
    paths: Record<string, Record<string, { summary: string; description?: string }>>;
  }
}
