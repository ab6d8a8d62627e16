# Settings for the forms and the nightly sweep; docs/settings.md lists them. With none, they build with the cpu profile.
