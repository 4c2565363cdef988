// The page's script and styles. A bundled service gets this module ready made: see bundled.ts.
import { extname, join } from 'node:path';

export interface Assets {
  script: string;
  styles: string;
}

/** Compiles the page in memory, from the checkout's TypeScript or the package's JavaScript. */
export async function loadAssets(): Promise<Assets> {
  const { build } = await import('esbuild');
  const compile = async (file: string): Promise<string> => {
    const { outputFiles } = await build({
      entryPoints: [join(import.meta.dirname, 'page', file)],
      bundle: true,
      minify: true,
      format: 'esm',
      tsconfigRaw: {},
      write: false,
      logLevel: 'silent',
    });
    return outputFiles.map(({ text }) => text).join('');
  };
  const [script, styles] = await Promise.all([
    compile(`main${extname(import.meta.filename)}`),
    compile('styles/index.css'),
  ]);
  return { script, styles };
}
