from phylocause.cli.main import main

raise SystemExit(main())
