// Runs inside a build, where it takes the place of reading a handler's file.
import { isRecord } from '../../shared/support/records.ts';

type Module = Record<string, unknown>;

/** An `importHandler` over the handlers that were bundled, by their paths as the service file writes them. */
export function bundledImporter(handlers: [string, () => Promise<Module>][]) {
  const byPath = new Map(handlers);
  return async (_folder: string, written: string): Promise<Module> => {
    const load = byPath.get(written);
    if (!load) throw new Error(`${written} is not in this build; run onkube build again`);
    const module = await load();
    // CommonJS that was compiled from `export default` has its exports one level down.
    return isRecord(module.default) && module.default.__esModule === true ? module.default : module;
  };
}
