import { h } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { Content } from './parts.ts';

const THEME_KEY = 'onkube-theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

/** The system's theme applies until the reader chooses one. */
export function ThemeSwitch(): Content {
  const [chosen, setChosen] = useState(localStorage.getItem(THEME_KEY));
  useLayoutEffect(() => {
    if (chosen) document.documentElement.dataset.theme = chosen;
  }, [chosen]);
  const [darkByDefault, setDarkByDefault] = useState(systemIsDark.matches);
  useLayoutEffect(() => {
    const follow = (): void => setDarkByDefault(systemIsDark.matches);
    systemIsDark.addEventListener('change', follow);
    return () => systemIsDark.removeEventListener('change', follow);
  }, []);
  const isDark = chosen ? chosen === 'dark' : darkByDefault;
  const onClick = (): void => {
    const other = isDark ? 'light' : 'dark';
    localStorage.setItem(THEME_KEY, other);
    setChosen(other);
  };
  return h('button', { onClick }, isDark ? 'Light theme' : 'Dark theme');
}
