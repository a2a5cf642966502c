# Build the site with `python site/build.py`. It runs the notebooks in a staged copy, adds the navigation from
# site/contents.yml and the files in site/assets to that copy, and hands it to nbdev-docs.
project:
  type: website
  output-dir: _docs
  resources: [assets]

lang: en-GB

website:
  title: diagbayes
  description: Bayesian decision analysis for diagnostic tests
  favicon: assets/logo.svg
  page-navigation: true
  bread-crumbs: true
  search: { location: navbar, type: overlay }
  navbar:
    logo: assets/logo.svg
    logo-alt: ""
    collapse-below: lg
  page-footer:
    left: diagbayes is free software under the MIT licence.
    right: The examples are for teaching, and are not clinical advice.

format:
  html:
    # The default theme uses the reader's own fonts. Most of the others fetch theirs from Google.
    theme: [default, assets/theme.scss]
    html-math-method: { method: katex, url: /assets/katex/ }
    html-table-processing: none
    highlight-style: github
    code-copy: hover
    toc: true
    toc-depth: 2
    grid: { sidebar-width: 270px, body-width: 1000px, margin-width: 190px }
