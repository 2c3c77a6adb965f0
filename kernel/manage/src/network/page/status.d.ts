// What the page reads of /status and /events, for the type checker. The box does not serve this.

interface Port {
  address: string;
  name: string | null;
  model: string;
  role: string;
  state: string;
  link: { up: boolean; mbps: number };
  rx_frames: number;
  rx_bytes: number;
  tx_frames: number;
  tx_bytes: number;
  drops: Record<string, number>;
  errors: Record<string, number>;
}

interface Path {
  name: string | null;
  ports: string[];
  up: boolean;
  addresses?: number;
}

interface Status {
  version: string;
  hostname: string | null;
  uptime_ms: number;
  forwarding: boolean;
  healthy: boolean;
  problem: string | null;
  protection: string;
  ports: Port[];
  failed_ports: { address: string; name: string | null; role: string; cause: string }[];
  wires: Path[];
  bridges: Path[];
  rules: { name: string | null; hits: number }[];
  connections: { held: number; capacity: number } | null;
  iommu: { weaknesses: string[]; faults: number; last_faults: string[] };
  record?: { disk: string; model: string; state: string; problem: string | null; recorded: number; missed: number; capacity: number; used: number };
  policy?: { hash: string; boot_hash: string; differs_from_boot: boolean; undo_in_s: number | null } | null;
}

interface LogEvent {
  uptime_ms: number;
  level: string;
  text: string;
}

/** A cell's text, or its text and its class. */
type Cell = string | [string, string];
