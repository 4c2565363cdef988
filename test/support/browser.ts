import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser, type BrowserContextOptions } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';

function findChromium(): string | undefined {
  const { CHROMIUM_PATH, PATH = '', CI } = process.env;
  if (CHROMIUM_PATH) return CHROMIUM_PATH;
  const folders = PATH.split(delimiter).filter(Boolean);
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const found = names.flatMap((name) => folders.map((folder) => join(folder, name))).find((path) => existsSync(path));
  if (found) return found;
  const problem = 'chromium is not on PATH, and CHROMIUM_PATH is not set';
  if (CI) throw new Error(problem);
  console.warn(`${problem}, so the browser tests are skipped.`);
  return undefined;
}

/** Undefined, for `skipIf`, if there is none; under CI that is an error. */
export const CHROMIUM = findChromium();

/** One browser for a file. Returns a way to open a page, whose test fails if it throws or asks another origin for anything. */
export function useBrowser() {
  let launching: Promise<Browser> | undefined;
  afterAll(async () => (await launching)?.close());

  return async (url: string, options?: BrowserContextOptions) => {
    launching ??= chromium.launch({ executablePath: CHROMIUM, args: ['--disable-gpu', '--disable-quic'] });
    const context = await (await launching).newContext({ locale: 'en-US', ...options });
    const page = await context.newPage();
    const faults: string[] = [];
    page.setDefaultTimeout(60_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (line) => /Content Security Policy/i.test(line.text()) && faults.push(line.text()));
    page.on(
      'request',
      (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}
