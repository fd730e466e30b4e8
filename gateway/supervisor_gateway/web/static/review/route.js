// @ts-check
// The address says what is on screen, so Back, a reload and a pasted link all work.

import { state, update } from "./state.js";

/** @returns {Route & {ticket?: string}} */
export const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Route} route */
export const linkTo = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

/** @param {Route} route */
export function go(route) {
  location.hash = linkTo(route);
}

/** For a search or a filter, which should not each be a step in the history. @param {Route} changes */
export function amendRoute(changes) {
  const route = { ...state.route, ...changes };
  history.replaceState(null, "", linkTo(route));
  update({ route });
}

export const isOnList = () => !state.route.job && !state.route.compare;
