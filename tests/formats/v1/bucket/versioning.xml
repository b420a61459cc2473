<VersioningConfiguration xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Status>Enabled</Status><ExcludedPrefixes><Prefix>status/*.json</Prefix></ExcludedPrefixes></VersioningConfiguration>
