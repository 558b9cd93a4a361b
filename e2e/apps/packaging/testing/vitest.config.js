const project = (name, test) => ({ test: { name, isolate: false, ...test } });

export default {
  test: {
    maxWorkers: 1,
    projects: [
      project('node', { environment: 'node' }),
      project('jsdom', { environment: 'jsdom' }),
      project('failing', { include: ['failing.js'] }),
    ],
  },
};
