import { h, render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { onSignal } from './api.ts';
import { group, type Content } from './parts.ts';
import { Shell } from './shell.ts';
import { SignIn } from './sign-in.ts';
import { ThemeSwitch } from './theme.ts';

function Console(): Content {
  const [locked, setLocked] = useState(false);
  useEffect(() => onSignal('locked', () => setLocked(true)), []);
  if (!locked) return h(Shell, null);
  return group(
    h('header', null, h('span', { class: 'brand' }, 'onkube'), h('div', { class: 'actions' }, h(ThemeSwitch, null))),
    h('main', null, h(SignIn, { onDone: () => setLocked(false) })),
  );
}

document.body.replaceChildren();
render(h(Console, null), document.body);
