import { extname, join } from 'node:path';
import type { Plugin } from 'esbuild';
import { loadAssets } from './assets.ts';

const ASSETS_MODULE = join(import.meta.dirname, `assets${extname(import.meta.filename)}`);

/** A bundle has neither the page's source nor a compiler, so the compiled page goes into it. */
export const compiledConsole: Plugin = {
  name: 'compiled-console',
  setup(build) {
    build.onLoad({ filter: /assets\.[jt]s$/, namespace: 'file' }, async ({ path }) => {
      if (path !== ASSETS_MODULE) return undefined;
      return { contents: `export const loadAssets = async () => (${JSON.stringify(await loadAssets())});` };
    });
  },
};
