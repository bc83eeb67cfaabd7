package org.apache.hadoop.io;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;

/**
 * Takes the place of Hadoop's class in a test cluster's NodeManagers. With Kerberos, the real one
 * checks a log file's owner through native code, which no jar has, before the log is aggregated.
 */
public class SecureIOUtils {
    public static FileInputStream openForRead(File file, String owner, String group)
            throws IOException {
        return new FileInputStream(file);
    }
}
