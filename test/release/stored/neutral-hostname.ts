// A replica's id holds its machine's name, which must not get into a fixture. Loading this file hides it.
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';

export const REAL_HOSTNAME = os.hostname();

os.hostname = () => 'recorder';
syncBuiltinESMExports();
process.env.NODE_OPTIONS = `--import=${import.meta.url}`;
