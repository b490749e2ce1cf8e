// The data that src/report.rs puts in the page, and the shapes that the scripts share.

interface Tally {
  keys: number;
  bytes: number;
}

interface Share extends Tally {
  name: string;
}

interface Usage extends Tally {
  without_ttl: Tally;
}

interface Others extends Usage {
  count: number;
}

interface Prefix extends Usage {
  prefix: string;
  exact: boolean;
  within?: Prefix[];
  others?: Others;
}

interface LastingPrefix extends Usage {
  prefix: string;
  exact: boolean;
  is_rest: boolean;
}

interface Heat {
  frequency: number | null;
  idle_seconds: number | null;
}

interface KeyRow extends Heat {
  key: string;
  cut_from_bytes?: number;
  database: number;
  type: string;
  bytes: number;
  elements: number;
}

interface DumpReport {
  file: string;
  file_bytes: number;
  writer: string | null;
  saved_at: string | null;
  server: string;
  is_filtered: boolean;
  prefixes: Prefix;
  prefixes_without_ttl: LastingPrefix[];
  types: Share[];
  databases: Share[];
  largest_keys: KeyRow[];
  largest_without_ttl: KeyRow[];
  hot_keys: KeyRow[];
  keys_standing_out: number;
  typical_use: Heat;
  expiry: { measured_from: string; ranges: (Tally & { expires: string })[] };
}

interface Row {
  weight?: number;
  cells: (Node | string)[];
}

interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}
