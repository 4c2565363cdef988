// A module of its own for `import()` has only a default export if it is CommonJS, where Node also gives the named ones.
import { relative } from 'node:path';
import type { Plugin } from 'esbuild';

const NAMESPACE = 'late';

/** `import()` settles with whatever a module's `then` passes on: here, what a static import sees. */
const forwarder = (file: string): string =>
  `import * as module from ${JSON.stringify(file)};\nexport const then = (resolve) => resolve(module);`;

/** Makes `import()` give the same exports as `import`. */
export const lateImports = (serviceFolder: string): Plugin => ({
  name: 'late-imports',
  setup(build) {
    build.onResolve({ filter: /^/ }, async ({ path, kind, importer, resolveDir }) => {
      if (kind !== 'dynamic-import') return undefined;
      const found = await build.resolve(path, { kind: 'import-statement', importer, resolveDir });
      if (found.errors.length > 0 || found.external || found.namespace !== 'file') return undefined;
      return { namespace: NAMESPACE, path: `${relative(serviceFolder, found.path)}.mjs`, pluginData: found.path };
    });
    build.onLoad({ filter: /^/, namespace: NAMESPACE }, ({ pluginData }) => ({
      contents: forwarder(String(pluginData)),
      resolveDir: serviceFolder,
    }));
  },
});
