const report = { finished: false, errors: [], printed: {} };
const fail = (error) => report.errors.push(String(error));
window.report = report;

addEventListener('error', (event) => fail(event.error ?? event.message));
addEventListener('unhandledrejection', (event) => fail(event.reason));
window.printed = new BroadcastChannel('printed');
window.printed.onmessage = ({ data: { line, text } }) => {
  report.printed[line] = [...(report.printed[line] ?? []), text];
};

import(/* @vite-ignore */ `/${location.search.slice(1)}/main.js`).catch(fail).then(() => {
  report.finished = true;
});
