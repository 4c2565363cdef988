// Makes a user's code mean in a bundle what it means under `onkube run`.
import { join, relative, sep } from 'node:path';
import { transform, type Plugin } from 'esbuild';
import { readUserText } from '../../shared/support/user-text.ts';
import { OWN_ROOT } from './own-code.ts';

/** Starts every file of the bundle. All are in one folder, directly below the built one. */
export const PRELUDE = `const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);
const __dirname = import.meta.dirname, __filename = import.meta.filename;
function __onkubeLocate(path) {
  const { dirname, join } = require('node:path'), filename = join(__dirname, '..', path);
  return { filename, dirname: dirname(filename), url: require('node:url').pathToFileURL(filename).href };
}`;

const OWN_LOCATION = /\b(__dirname|__filename|import\.meta\.(url|dirname|filename))\b/;
const RELOCATED = {
  __dirname: '__onkubeHere.dirname',
  __filename: '__onkubeHere.filename',
  'import.meta.dirname': '__onkubeHere.dirname',
  'import.meta.filename': '__onkubeHere.filename',
  'import.meta.url': '__onkubeHere.url',
};

function isUsers(file: string): boolean {
  const isOwn = ['shared', 'functions', 'infra'].some((part) => file.startsWith(join(OWN_ROOT, part, sep)));
  return !isOwn && !file.split(sep).includes('node_modules');
}

/** A module keeps the place that it had beside the service file, so it finds the files that `--include` copies. */
async function relocated(source: string, path: string, loader: 'ts' | 'js'): Promise<string> {
  const banner = `var __onkubeHere = __onkubeLocate(${JSON.stringify(path.replaceAll(sep, '/'))});`;
  const options = { loader, define: RELOCATED, banner, sourcefile: path, target: 'node24' };
  return (await transform(source.replace(/^#!/, '//'), options)).code;
}

export const userCode = (serviceFolder: string): Plugin => ({
  name: 'user-code',
  setup(build) {
    // A service with no node_modules gets onkube's zod.
    build.onResolve({ filter: /^zod(\/|$)/ }, async ({ path, importer, kind, resolveDir, pluginData }) => {
      if (pluginData === 'looking' || !isUsers(importer)) return undefined;
      const theirs = await build.resolve(path, { kind, resolveDir, pluginData: 'looking' });
      if (theirs.errors.length === 0) return theirs;
      return build.resolve(path, { kind, resolveDir: OWN_ROOT, pluginData: 'looking' });
    });
    build.onLoad({ filter: /\.[cm]?[jt]s$/, namespace: 'file' }, async ({ path }) => {
      if (!isUsers(path)) return undefined;
      const source = await readUserText(path);
      const loader = path.endsWith('ts') ? 'ts' : 'js';
      if (!OWN_LOCATION.test(source)) return { contents: source, loader };
      return { contents: await relocated(source, relative(serviceFolder, path), loader), loader: 'js' };
    });
  },
});
