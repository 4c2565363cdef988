// onkube and a service's handlers as a few modules that need no node_modules.
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { build, type BuildFailure, type Message } from 'esbuild';
import { RefusedError } from '../../shared/support/errors.ts';
import { lateImports } from './late-imports.ts';
import { compiledConsole } from '../console/bundled.ts';
import { MAIN_MODULE } from './layout.ts';
import { ownCode, ownModule } from './own-code.ts';
import type { Sources } from './sources.ts';
import { PRELUDE, userCode } from './user-code.ts';

export interface Bundle {
  /** The absolute path of every file that went in. */
  inputs: string[];
  warnings: string[];
}

/** Packages whose only job is to find a compiled addon at run time. */
const ADDON_FINDERS = /(^|\/)node_modules\/(bindings|node-gyp-build[^/]*|(@mapbox\/)?node-pre-gyp)\//;
const PACKAGE = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/;

const describe = ({ location, text }: Message): string =>
  location ? `${location.file}:${location.line}:${location.column + 1}: ${text}` : text;

const isBuildFailure = (error: unknown): error is BuildFailure => error instanceof Error && 'errors' in error;

/** The packages, or the files of the service, that load compiled code. */
function nativeAddons(inputs: Record<string, { imports: { path: string }[] }>, folder: string): string[] {
  const culprits = Object.entries(inputs).flatMap(([path, { imports }]) => {
    const [root, name] = PACKAGE.exec(path) ?? [];
    const isCompiled = root !== undefined && existsSync(resolve(folder, root, 'binding.gyp'));
    const loadsOne = imports.some((one) => one.path.endsWith('.node') || ADDON_FINDERS.test(one.path));
    return (isCompiled || loadsOne) && !ADDON_FINDERS.test(path) ? [name ?? path] : [];
  });
  return [...new Set(culprits)];
}

function refuseAddons(addons: string[]): void {
  const lines = addons.map(
    (name) =>
      `${name} uses a native addon, which cannot be bundled. Use a package in plain JavaScript, or give ` +
      '--external with the name of the package, and install it in /node_modules of the base image.',
  );
  if (lines.length > 0) throw new RefusedError(lines.join('\n'));
}

/** Writes the modules below `out`. Each function's code is a module of its own, which loads only if it is used. */
export async function bundle(sources: Sources, out: string, external: string[]): Promise<Bundle> {
  // esbuild follows links, and the paths that it writes into the bundle are relative to this folder.
  const folder = realpathSync(dirname(sources.file));
  const { metafile, warnings } = await build({
    absWorkingDir: folder,
    entryPoints: { [basename(MAIN_MODULE, '.js')]: ownModule('infra/cli/main') },
    outdir: join(out, dirname(MAIN_MODULE)),
    bundle: true,
    splitting: true,
    // Code may go by a class's name, as the check for a returned CloudEvent does.
    keepNames: true,
    format: 'esm',
    platform: 'node',
    target: 'node24',
    // Like `run`: only Node's own export conditions, and no tsconfig.json.
    conditions: [],
    tsconfigRaw: {},
    external: [...external, '*.node'],
    banner: { js: PRELUDE },
    metafile: true,
    logLevel: 'silent',
    plugins: [compiledConsole, ownCode(sources), lateImports(folder), userCode(folder)],
  }).catch((error: unknown) => {
    if (!isBuildFailure(error)) throw error;
    throw new RefusedError(['cannot bundle the service:', ...error.errors.map(describe)].join('\n'));
  });
  refuseAddons(nativeAddons(metafile.inputs, folder));
  return {
    inputs: Object.keys(metafile.inputs).map((path) => resolve(folder, path)),
    warnings: warnings.map(describe),
  };
}
