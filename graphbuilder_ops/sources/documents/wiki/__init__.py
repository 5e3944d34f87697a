"""MediaWiki dumps: their XML, their titles and their markup."""
